"""Each trouble has a line on the overview, which leads to its cause."""

from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import F

from cluster.attention.acknowledging import acknowledge
from cluster.consumer.models import BrokerLink, Inbox
from cluster.database.health import Replication, Server
from cluster.models import Node
from cluster.operations import set_draining
from jobs.engine.sql import database_now
from jobs.models import Job, Run, Task, Trigger
from jobs.operations.pausing import set_jobs_paused
from jobs.operations.running import backfill, rerun
from jobs.operations.saving import delete_jobs
from tests.cluster.attention.conftest import listed, task_ends
from tests.cluster.pages.test_cluster import add_node, ago
from tests.jobs.pages.conftest import add_run, signed_in
from tests.rig import engine
from tests.rig.jobs import ADMIN, in_seconds, save, save_all, spec, start


def stopped(name, started, ended):
    node = add_node(name, silent_for=ended, ended_at=ago(ended), stopped=True)
    Node.objects.filter(pk=node.pk).update(started_at=ago(started))


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ("failed", "failed"),
        ("timed_out", "timed out"),
        ("lost", "was lost"),
        ("expired", "expired"),
    ],
)
def test_a_task_that_ended_badly_is_listed_until_a_retry_succeeds(node, state, words):
    browser = signed_in()
    task_ends(node, "succeeded")
    assert "All is well" in browser.get("/").text
    task = task_ends(node, state)
    assert "All is well" not in browser.get("/").text
    assert listed()[f"The task billing/mail {words}"]["link"] == f"/tasks/{task.pk}/"
    rerun(ADMIN, Run.objects.filter(task=task))
    engine.end(engine.take(node)[0])
    assert listed() == {}


def test_tasks_are_counted_by_group_also_those_that_an_older_node_ended(node):
    for group in ("billing", "billing", "imports"):
        task_ends(node, "failed", group=group)
    Task.objects.update(ended_at=None)
    assert {title: row["link"].partition("?")[2] for title, row in listed().items()} == {
        "2 tasks in billing failed": "group=billing&state=failed",
        "The task imports/mail failed": "",
    }


@pytest.mark.parametrize("days", [1 / 24, 400])
@pytest.mark.parametrize("remedy", [start, lambda job: delete_jobs(ADMIN, [job])])
def test_a_missed_one_off_is_listed_until_it_is_run_or_deleted(node, days, remedy):
    job = save("launch", {"at": in_seconds(3600), "misfire": "skip"})
    with connection.cursor() as cursor:  # As if its time had come while no node ran.
        past = database_now().replace(microsecond=0) - timedelta(days=days)
        cursor.execute(
            "UPDATE jobs_trigger SET next_at = %s, anchor = %s,"
            " definition = jsonb_set(definition, '{at}', to_jsonb(%s::text))",
            [past, past - timedelta(hours=1), past.isoformat()],
        )
    engine.lead()
    run = Run.objects.get(state="missed")
    assert listed()["default/launch missed its time"]["link"] == f"/runs/{run.pk}/"
    remedy(job)
    assert listed() == {}


def test_a_one_off_that_was_saved_too_late_is_listed(node):
    save("launch", {"at": "2020-01-01T00:00Z"})
    assert list(listed()) == ["default/launch missed its time"]


@pytest.mark.parametrize(("misfire", "count"), [("skip", 1), ("run_once", 0)])
def test_a_repeating_job_is_listed_while_its_latest_slot_is_missed(node, misfire, count):
    save("job", {"every": "1h", "misfire": misfire})
    engine.go_back(hours=3, minutes=30)
    engine.lead()
    engine.take(node)
    assert list(listed()) == ["default/job missed 3 slots"] * count


@pytest.mark.parametrize("was_waiting", [False, True])
def test_a_one_off_that_a_pause_has_cost_its_run_is_listed_after_the_resume(node, was_waiting):
    job = save("launch", {"at": in_seconds(5)})
    if was_waiting:
        engine.lead()
    else:
        set_jobs_paused(ADMIN, [job], True)
    engine.go_back(seconds=30)
    at = job.spec.triggers[0].at - timedelta(seconds=30)
    Trigger.objects.update(definition={"at": at.isoformat()})
    set_jobs_paused(ADMIN, [job], True)
    engine.lead()
    assert listed() == {}
    set_jobs_paused(ADMIN, [job], False)
    assert "paused" in listed()["default/launch missed its time"]["detail"]
    start(job)
    assert listed() == {}


def test_a_job_has_one_line_for_its_missed_slots_so_that_it_hides_no_other(node):
    add_run(save("quiet"), "missed", 9000)
    job = save("busy")
    *_, latest = (add_run(job, "missed", seconds, count=2) for seconds in range(160, 10, -1))
    assert list(listed()) == ["default/busy missed 300 slots", "default/quiet missed its time"]
    acknowledge(ADMIN, [f"missed:{latest.pk}"])
    assert list(listed()) == ["default/quiet missed its time"]
    add_run(job, "missed", 5)
    assert "default/busy missed 301 slots" in listed()


def backfill_ends(node, job, hours, *states):
    assert backfill(ADMIN, job, ago(hours * 3600), ago(3600)) == len(states)
    for state in states:
        engine.end(engine.take(node)[0], state)


def test_slots_that_a_backfill_failed_are_listed_until_each_has_succeeded(node):
    job = save("job", {"every": "1h", "starts_at": ago(10.5 * 3600).isoformat()})
    add_run(job)
    backfill_ends(node, job, 4, "failed", "succeeded", "timed_out")
    [(title, line)] = listed().items()
    assert title == "default/job failed 2 slots of a backfill"
    assert len(signed_in().get(line["link"]).context["runs"]) == 2

    backfill_ends(node, job, 4, "succeeded", "failed")
    last = Run.objects.latest("finished_at")
    assert listed()["default/job failed 1 slot of a backfill"]["link"] == f"/runs/{last.pk}/"
    rerun(ADMIN, [last])
    engine.end(engine.take(node)[0])
    assert listed() == {}


def test_a_backfilled_slot_is_listed_after_its_last_retry_even_if_another_was_acknowledged(node):
    job = save("job", {"every": "1h", "starts_at": ago(10.5 * 3600).isoformat()}, retries=1)
    add_run(job)
    backfill_ends(node, job, 3, "failed", "failed")
    assert listed() == {}
    for retry in Run.objects.filter(cause="retry").order_by("scheduled_for"):
        Run.objects.filter(pk=retry.pk).update(due_at=ago(1))
        engine.end(engine.take(node)[0], "failed")
        assert list(listed()) == ["default/job failed 1 slot of a backfill"]
        acknowledge(ADMIN, ["backfill:default/job"])
        assert listed() == {}


def test_a_follower_that_failed_for_an_old_slot_is_listed_and_one_since_mended_is_not(node):
    job = save()
    add_run(job, "failed", ago=900, cause="follower")
    add_run(job, ago=600, cause="follower")
    assert listed() == {}

    add_run(job, "failed", ago=800, cause="follower", due_at=ago(5), finished_at=ago(4))

    assert list(listed()) == ["default/job failed 1 slot from before its last success"]


def test_a_hung_run_is_listed_with_the_slots_that_it_has_cost(node):
    job = save(overlap="skip")
    run = add_run(job, "running", ago=70)
    for second in range(1, 67):
        add_run(job, "skipped", second, reason="the previous run was still going (overlap: skip)")
    line = listed()["default/job seems to have hung"]
    assert line["link"] == f"/runs/{run.pk}/"
    assert "66 slots could not start" in line["detail"]


def test_a_drained_node_is_listed_and_one_that_is_stopping_is_not(node):
    add_node("b"), add_node("c", stopping=True)
    set_draining(ADMIN, "b", True)
    assert list(listed()) == ["b is drained"]


def test_a_node_that_stopped_is_missed_until_one_of_any_name_replaces_it(node):
    stopped("b", started=900, ended=30)
    assert listed()["Only 1 of the usual 2 nodes is running"]["detail"].count(" b,") == 1
    add_node("c")
    Node.objects.filter(name="c").update(started_at=ago(10))
    assert listed() == {}


def test_the_extra_node_of_a_rolling_upgrade_is_not_missed(node):
    Node.objects.update(started_at=ago(90))
    stopped("old", started=20 * 3600, ended=30)
    assert listed() == {}


def test_a_full_database_is_listed(node, monkeypatch):
    monkeypatch.setattr("cluster.database.faults.disk_is_full", lambda: True)
    assert listed()["The database is full"]["detail"] == "The database's disk is full."


def test_a_strained_database_is_listed(node, strain):
    strain("It is running out of connections.")
    line = listed()["The database is strained"]
    assert (line["detail"], line["link"]) == (
        "It is running out of connections.",
        "/cluster/#database",
    )


@pytest.mark.parametrize(
    ("backup", "title"),
    [
        (Server("b", "", "backup", "down", False), "The backup database b is down"),
        (Server("b", "", "backup", "in step", True, False), "The database is at risk"),
    ],
)
def test_a_backup_database_that_can_not_stand_in_is_listed(node, monkeypatch, backup, title):
    monkeypatch.setattr(
        "cluster.attention.services.replication", lambda: Replication([backup], None)
    )
    assert list(listed()) == [title]


def test_a_broker_that_is_down_and_a_queue_that_no_one_reads_are_listed(node):
    BrokerLink.objects.create(node=node, error="connection refused")
    Inbox.objects.create(queue="q", reader="a")
    assert list(listed()) == ["1 node can't use RabbitMQ"]
    BrokerLink.objects.update(error="")
    assert listed() == {}
    Inbox.objects.update(seen_at=F("seen_at") - timedelta(minutes=1))
    assert list(listed()) == ["No node is reading the queue q"]


def test_many_of_a_kind_share_a_line_that_says_when_counting_stopped(node):
    browser = signed_in()
    jobs = save_all(spec(f"job-{number}") for number in range(130))
    Job.objects.filter(pk__lte=jobs[9].pk).update(failures=1)
    assert "<b>6 more jobs are failing" in browser.get("/").text
    Job.objects.update(failures=1)
    assert "<b>97+ more jobs are failing" in browser.get("/").text


def test_the_number_of_running_runs_is_that_of_the_list_beside_it(node, monkeypatch):
    def end_them(*_):
        Run.objects.update(state="succeeded", finished_at=database_now())

    for name in "ab":
        add_run(save(name), "running")
    monkeypatch.setattr("cluster.pages.overview.next_up", end_them)
    page = signed_in().get("/")
    assert page.context["running_count"] == page.text.count('id="running-') == 2
