"""A stored definition that this version can't parse harms only itself."""

from datetime import timedelta

import pytest
from django.db import transaction

from cluster.duties import planner
from cluster.duties.notifier import watch
from jobs.alerts import outbox
from jobs.engine.sql import database_now
from jobs.exceptions import Forbidden, Refusal
from jobs.jobfile.applying import apply_file
from jobs.jobfile.exporting import export
from jobs.jobfile.reading import read
from jobs.models import Alert, AlertRule, Calendar, Job, Message, Retention, Role, Task, Trigger
from jobs.operations.access import Actor
from jobs.operations.pausing import set_group_paused
from jobs.operations.results import report_result
from jobs.operations.saving import delete_jobs
from jobs.operations.secrets import delete_secrets, set_secret
from jobs.operations.tasks import schedule_tasks
from jobs.specs.task import TaskSpec
from tests.jobs.pages.conftest import signed_in, submit
from tests.rig.alerts import channel, raised
from tests.rig.api import Caller
from tests.rig.engine import end, go_back, lead, node, take
from tests.rig.jobs import ADMIN, history, save, start

pytestmark = pytest.mark.django_db(transaction=True)

FILE = b"""
defaults: {shell: {command: 'true'}}
calendars:
  - {name: bad, exclude: {dates: [2001-01-01]}}
  - {name: heir, base: bad}
  - {name: good, exclude: {dates: [2001-01-01]}}
alerts:
  - {name: bad, channel: ops, job: bad, when: missed}
  - {name: good, channel: ops, job: good, when: missed}
jobs:
  - {name: bad, triggers: [{every: 1h, jitter: 1s, ends_at: 2100-01-01, calendar: heir}]}
  - {name: good, triggers: [{every: 1h, calendar: good}]}
"""


def spoil(rows, **changes):
    row = rows.get()
    rows.update(definition=row.definition | changes)


def spoil_job(**changes):
    spoil(Job.objects.filter(name="bad"), **changes)


def spoil_trigger_row(**changes):
    spoil(Trigger.objects.filter(job__name="bad"), **changes)


def spoil_trigger(**changes):
    spoil_trigger_row(**changes)
    spoil_job(triggers=[Trigger.objects.get(job__name="bad").definition])


def new_kind_of_trigger():
    Trigger.objects.filter(job__name="bad").update(definition={"novel": "x"})
    spoil_job(triggers=[{"novel": "x"}])


def spoil_calendar(**changes):
    spoil(Calendar.objects.filter(name="bad"), **changes)


def spoil_rule(**changes):
    AlertRule.objects.filter(name="bad").update(**changes)


# How each is spoilt, and a word of the cause.
FAULTS = {
    "job key": (lambda: spoil_job(novel=1), "novel"),
    "job value": (lambda: spoil_job(overlap="novel", labels=7, params=[1]), "overlap"),
    "job action": (lambda: spoil_job(shell="novel"), "shell"),
    "trigger key": (lambda: spoil_trigger(novel=1), "novel"),
    "trigger zone": (lambda: spoil_trigger(timezone="Mars/Novel"), "Mars/Novel"),
    "trigger value": (lambda: spoil_trigger(jitter=["novel"], max_runs="many"), "max_runs"),
    "trigger kind": (new_kind_of_trigger, "novel"),
    "trigger row": (lambda: spoil_trigger_row(novel=1), "novel"),
    "calendar key": (lambda: spoil_calendar(novel=1), "novel"),
    "calendar value": (lambda: spoil_calendar(exclude={"holidays": "ZZ", "dates": 7}), "dates"),
    "rule kind": (lambda: spoil_rule(when=["missed", "novel"]), "when"),
    "rule value": (
        lambda: spoil_rule(marks=[], running_for=timedelta(days=900_000)),
        "running_for",
    ),
}


def apply(content=FILE, **options):
    return apply_file(ADMIN, read(content, "jobs.yaml"), **options)


def job(name):
    return Job.objects.get(name=name)


@pytest.fixture(params=FAULTS)
def fault(request):
    """Each job has a slot that has misfired and one that is unplanned."""
    channel()
    apply()
    go_back(hours=1, seconds=2)
    planner.plan_batch()
    go_back(hours=2)
    spoil_it, cause = FAULTS[request.param]
    spoil_it()
    return request.param.split()[0], cause


def test_the_others_are_planned_judged_and_alerted_on(fault):
    worker = node()

    lead()
    watch()

    assert [(run.state, run.count) for run in history(job("good"))] == [
        ("missed", 2),
        ("waiting", 1),
    ]
    assert ("missed", "default/good", 1) in raised()
    assert job("good") in [run.job for run in take(worker)]


def test_everything_can_be_paused_and_resumed(fault):
    set_group_paused(ADMIN, "", True)
    go_back(hours=2)
    lead()
    set_group_paused(ADMIN, "", False)

    assert history(job("good"))[-1].count == 2
    assert job("good").triggers.get().next_at > database_now()


def test_lists_and_pages_work_and_show_the_cause(fault, capsys, call):
    (kind, cause), browser, api = fault, signed_in(), Caller()
    run, rule = start(job("bad")), AlertRule.objects.get(name="bad")
    [task] = schedule_tasks(ADMIN, [TaskSpec.parse({"job": "bad", "at": "2100-01-01"})])
    calendar = Calendar.objects.get(name="bad")
    telling = {
        "job": ["/jobs/", "/jobs/default/bad/", "/jobs/default/bad/edit/"],
        "trigger": ["/jobs/default/bad/", "/api/v1/jobs/default/bad/status"],
        "calendar": ["/calendars/", f"/calendars/{calendar.pk}/", "/jobs/default/bad/"],
        "rule": ["/alerts/", f"/alerts/{rule.pk}/"],
    }
    others = [
        *("/", "/upcoming/", "/runs/", f"/runs/{run.pk}/", "/tasks/", f"/tasks/{task.pk}/"),
        *("/jobs/?sort=next", "/jobs/default/good/", "/jobs/-/export/", "/audit/", "/metrics"),
        *(f"/admin/jobs/{model}/" for model in ("job", "trigger", "calendar", "alertrule", "task")),
        f"/admin/jobs/job/{job('bad').pk}/change/",
        f"/admin/jobs/calendar/{calendar.pk}/change/",
        f"/admin/jobs/alertrule/{rule.pk}/change/",
        *(f"/api/v1/{path}" for path in ("jobs", "jobs/default/bad", "calendars", "alerts")),
    ]

    for address in {*others, *(one for several in telling.values() for one in several)}:
        reply = (api.client if address.startswith(("/api", "/metr")) else browser).get(address)
        assert reply.status_code == 200, address
        if address in telling[kind]:
            assert cause in reply.text.partition("this version can")[2], address
    call("jobs")
    assert "default/good" in (listed := capsys.readouterr().out)
    assert kind != "job" or cause in listed


def test_an_export_has_it_whole_and_other_files_still_apply(fault):
    exported = export(ADMIN)

    outcomes = apply(b"jobs: [{name: new, shell: {command: x}, triggers: [{after: bad}]}]")

    assert [outcome.verb for outcome in outcomes] == ["created"]
    assert exported.count("name: bad") == exported.count("name: good") == 3


def is_sound():
    rows = [*Job.objects.all(), *Trigger.objects.all(), *Calendar.objects.all()]
    return not any(row.fault for row in rows) and not Trigger.objects.exclude(error="").exists()


def test_applying_the_file_again_repairs_it(fault):
    node()
    lead()

    outcomes = apply()
    lead()

    assert [outcome.verb for outcome in outcomes].count("changed") == 1
    assert {outcome.verb for outcome in apply()} == {"unchanged"}
    assert is_sound()


@pytest.mark.parametrize("spoil_it", [spoil_trigger, spoil_calendar])
def test_slots_that_passed_meanwhile_are_judged_once_it_is_repaired(spoil_it):
    channel()
    apply()
    spoil_it(novel=1)
    go_back(hours=2, seconds=2)
    lead()

    apply()
    lead()

    assert [(run.state, run.count) for run in history(job("bad"))] == [
        ("missed", 1),
        ("waiting", 1),
    ]


@pytest.mark.parametrize("spoil_it", [spoil_job, spoil_trigger, spoil_trigger_row])
def test_saving_it_in_the_editor_repairs_it(spoil_it):
    channel()
    apply()
    spoil_it(novel=1)

    assert submit(signed_in(), "/jobs/default/bad/edit/").status_code == 302

    assert is_sound()


def test_it_can_be_deleted(fault):
    api = Caller()

    for path in ("alerts/bad", "jobs/default/bad", "calendars/heir", "calendars/bad"):
        assert api.delete(path).status_code == 204, path

    assert is_sound()


def test_it_can_be_pruned(fault):
    apply(b"alerts: []\njobs: [{name: good, shell: {command: x}}]", prune=True)

    assert (Job.objects.get().name, AlertRule.objects.count()) == ("good", 0)


def test_only_an_admin_may_change_a_job_that_may_run_anything():
    save("bad", http="http://127.0.0.1:1")
    spoil_job(novel=1)

    with pytest.raises(Forbidden):
        delete_jobs(Actor("e", "tests", ((Role.EDITOR, ""),)), [job("bad")])


def test_its_secret_is_still_guarded_and_masked_and_its_result_still_taken():
    secret = set_secret(ADMIN, "KEY", "s3cr3t-value")
    start(save("bad", http="http://127.0.0.1:1/${{ secrets.KEY }}", await_result=True))
    [run] = take(node(), lane="call")
    spoil_job(novel=1)

    ended = report_result(ADMIN, run, True, "used s3cr3t-value")

    assert (ended.state, "s3cr3t" in ended.output) == ("succeeded", False)
    with pytest.raises(Refusal, match="default/bad uses the secret KEY"):
        delete_secrets(ADMIN, [secret])


def test_slots_behind_its_run_are_still_judged():
    worker = node()
    start(save("bad", {"every": "1h"}))
    [run] = take(worker)
    for _ in range(2):
        go_back(hours=1)
        planner.plan_batch()
    spoil_trigger(novel=1)

    end(run)

    assert [run.state for run in history(job("bad"), cause="clock")] == ["waiting", "skipped"]


def test_a_task_is_listed_and_can_be_cancelled():
    call = {"at": "2100-01-01", "http": {"url": "http://127.0.0.1:1"}}
    [task], browser = schedule_tasks(ADMIN, [TaskSpec.parse(call)]), signed_in()
    spoil(Task.objects.all(), novel=1)

    assert "novel: unknown key" in browser.get("/tasks/").text
    browser.post("/tasks/cancel/", {"task": task.pk})

    assert Task.objects.get().outcome == "cancelled"


def test_an_alert_of_an_unknown_kind_is_sent_with_the_others():
    channel()
    apply()
    ops = AlertRule.objects.first().channel
    for kind in ("novel", "failed"):
        Alert.objects.create(channel=ops, kind=kind, subject="a", text=kind, at=database_now())

    with transaction.atomic():
        outbox.gather(ops.pk)

    assert Message.objects.get().title == "Tickwell: 1 failed, 1 novel"


def test_a_retention_is_exported_and_repaired():
    apply(b"retention: {max_runs: 7000}\njobs: []")
    spoil(Retention.objects.all(), novel=1)
    assert "novel" in export(ADMIN)

    apply(b"retention: {max_runs: 7000}\njobs: []")

    assert not Retention.objects.get().fault
