from datetime import timedelta

import pytest

from jobs.engine.sql import database_now
from jobs.exceptions import Conflict, Forbidden, Invalid, Refusal
from jobs.models import AuditEntry, Calendar, Job, Role, Run, Trigger
from jobs.operations.access import Actor
from jobs.operations.calendars import delete_calendars, save_calendars
from jobs.operations.pausing import set_group_paused, set_jobs_paused, set_triggers_paused
from jobs.operations.running import backfill, run_now
from jobs.operations.saving import delete_jobs, save_job, save_jobs
from jobs.schedules import CalendarSpec
from tests.rig.engine import end, go_back, lead, node, take
from tests.rig.jobs import ADMIN, history, save, spec, start

pytestmark = pytest.mark.django_db(transaction=True)


def everything():
    return [
        list(model.objects.order_by("pk").values()) for model in (Job, Trigger, Run, AuditEntry)
    ]


def test_saving_an_unchanged_job_changes_nothing():
    specs = [spec("paused", {"every": "1h"}), spec("overdue", {"every": "7s"})]
    paused, _ = (change.job for change in save_jobs(ADMIN, specs))
    set_jobs_paused(ADMIN, [paused], True)
    lead()
    go_back(seconds=30)
    before = everything()

    assert [change.verb for change in save_jobs(ADMIN, specs)] == ["unchanged"] * 2
    assert everything() == before


def test_only_a_change_of_the_written_pause_acts():
    job = save()
    set_jobs_paused(ADMIN, [job], True)

    assert save(description="edited").paused
    assert save(paused=True).paused
    assert not save(paused=False).paused


def test_an_edit_keeps_a_triggers_grid_and_count_and_reroutes_what_waits():
    save("job", {"every": "4s", "max_runs": 3})
    lead()
    go_back(seconds=5)
    before, slots = (
        Trigger.objects.get(),
        list(Run.objects.order_by("pk").values_list("scheduled_for")),
    )

    save(
        "job",
        {"every": "4s", "max_runs": 3, "params": {"a": 1}},
        http="http://127.0.0.1:1",
        priority=9,
    )
    lead()

    assert (Trigger.objects.get().pk, Trigger.objects.get().planned) == (before.pk, 3)
    runs = Run.objects.order_by("pk")
    assert list(runs.values_list("scheduled_for")) == slots
    assert [run.params for run in runs] == [None, {"a": 1}, {"a": 1}]
    assert {(run.lane, run.priority) for run in runs} == {("call", 9)}


def test_editing_the_time_to_just_before_now_starts_nothing():
    earlier = database_now() - timedelta(minutes=5)
    save("job", {"cron": "0 0 1 1 *"})

    job = save("job", {"cron": f"{earlier.minute} {earlier.hour} * * *"})
    lead()

    assert not history(job)


@pytest.mark.parametrize("scope", ["trigger", "job", "group", "cluster"])
def test_a_paused_job_does_not_fire_on_resume(scope):
    job = save("job", {"every": "10s", "misfire": "run_all"})
    switch = {
        "trigger": lambda paused: set_triggers_paused(ADMIN, job.triggers.all(), paused),
        "job": lambda paused: set_jobs_paused(ADMIN, [job], paused),
        "group": lambda paused: set_group_paused(ADMIN, "default", paused),
        "cluster": lambda paused: set_group_paused(ADMIN, "", paused),
    }[scope]
    lead()

    switch(True)
    assert not Run.objects.exists()
    go_back(hours=1, seconds=2)
    lead()
    switch(False)
    lead()

    assert [run.state for run in history(job)] == ["skipped"]
    assert Run.objects.filter(state="waiting").exists()


def test_a_paused_group_holds_a_job_added_later_and_resuming_it_keeps_a_jobs_own_pause():
    set_group_paused(ADMIN, "billing", True)
    save("later", {"every": "1s"}, group="billing")
    save("itself", {"every": "1s"}, group="billing", paused=True)
    save("other", {"every": "1s"})
    assert [t.job.name for t in Trigger.objects.exclude(next_at=None)] == ["other"]

    set_group_paused(ADMIN, "billing", False)

    assert [t.job.name for t in Trigger.objects.exclude(next_at=None)] == ["later", "other"]


def test_a_pause_accounts_for_overdue_slots_and_starts_none():
    worker, job = node(), save("job", {"every": "1h"})
    go_back(hours=5, minutes=10)

    set_group_paused(ADMIN, "", True)

    assert [(run.state, run.count) for run in history(job)] == [("missed", 4), ("skipped", 1)]
    assert not take(worker)


def test_editing_a_calendar_takes_effect_at_once_also_through_one_that_builds_on_it():
    today = database_now().date()
    closed = {"dates": [today + timedelta(days=days) for days in (-1, 0, 1)]}
    base = CalendarSpec(name="base", exclude=closed)
    save_calendars(ADMIN, [base, CalendarSpec(name="ours", base="base")])
    job = save("job", {"every": "5s", "calendar": "ours"})
    lead()
    assert [(run.state, run.count > 17_000) for run in Run.objects.all()] == [("skipped", True)]
    go_back(seconds=16)

    save_calendars(ADMIN, [CalendarSpec(name="base")])
    lead()

    assert [(run.state, run.count) for run in history(job)] == [("skipped", 3)]
    assert Run.objects.filter(state="waiting").count() == 3
    with pytest.raises(Conflict, match="default/job uses the calendar ours"):
        delete_calendars(ADMIN, Calendar.objects.all())
    with pytest.raises(Invalid, match="would build on itself"):
        save_calendars(ADMIN, [CalendarSpec(name="base", base="ours")])


def test_a_cycle_or_an_unknown_name_is_refused_and_nothing_is_saved():
    save("a")
    save("b", {"after": "a"})
    before = everything()

    for bad, message in [
        (spec("a", {"after": "b"}), "would start each other for ever"),
        (spec("c", {"after": "c"}), "default/c → default/c"),
        (spec("c", {"after": "bb"}), "there is no job 'default/bb'; did you mean 'default/b'"),
        (spec("c", {"every": "1h", "calendar": "x"}), r"\[1\].triggers\[0\].calendar: there is no"),
        (spec("c", pool="x"), "there is no pool 'x'"),
        (spec("fine"), "defined twice"),
    ]:
        with pytest.raises(Invalid, match=message):
            save_jobs(ADMIN, [spec("fine"), bad])

    assert everything() == before


def test_a_save_over_someone_elses_is_refused():
    mine = save()
    save(description="theirs")

    with pytest.raises(Conflict, match="someone else saved"):
        save_job(ADMIN, spec(description="mine"), replacing=mine)


def test_a_deleted_job_keeps_its_history_and_a_namesake_continues_it():
    worker, job = node(), save("job", {"every": "5s"})
    start(job)
    end(take(worker)[0])
    start(job)
    lead()

    delete_jobs(ADMIN, [job])

    assert not Job.objects.exists()
    assert [run.state for run in Run.objects.order_by("pk")] == ["succeeded", "cancelled"]
    assert len(history(save("job"))) == 2


def test_a_backfill_runs_in_order_what_has_not_succeeded():
    worker, job = node(), save("job", {"every": "1h"}, overlap="allow")
    go_back(hours=4, minutes=10)
    lead()
    end(take(worker)[0])
    now = database_now()

    assert backfill(ADMIN, job, now - timedelta(hours=4), now) == 3
    assert backfill(ADMIN, job, now - timedelta(hours=4), now) == 0

    oldest = history(job, state="waiting")[0]
    assert take(worker) == [oldest]
    with pytest.raises(Refusal, match="more than 10,000 runs"):
        backfill(ADMIN, save("busy", {"cron": "* * * * *"}), now - timedelta(days=30), now)


def test_a_repeated_key_starts_nothing_new():
    job = save()

    assert run_now(ADMIN, [job], key="k") == run_now(ADMIN, [job], key="k") != run_now(ADMIN, [job])


def test_an_operation_checks_its_actor_and_is_audited():
    editor = Actor("erin", "browser", ((Role.EDITOR, "billing"),))
    call = {"http": "http://127.0.0.1:1"}
    save("script", group="billing")

    for forbidden in (spec(**call), spec(group="billing"), spec("script", group="billing", **call)):
        with pytest.raises(Forbidden):
            save_jobs(editor, [forbidden])
    save_jobs(editor, [spec(group="billing", **call)])

    assert str(AuditEntry.objects.first()) == "erin created billing/job"
