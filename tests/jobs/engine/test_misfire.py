from datetime import timedelta

import pytest

from jobs.engine.sql import database_now
from jobs.models import Run, Trigger
from jobs.operations.calendars import save_calendars
from jobs.operations.running import cancel
from jobs.schedules import CalendarSpec
from tests.rig.engine import end, go_back, lead, node, take
from tests.rig.jobs import ADMIN, history, save, save_all, spec, start

pytestmark = pytest.mark.django_db(transaction=True)

FOUR_DAYS = 4 * 24 * 60


def rows(job):
    return [(run.state, run.count) for run in history(job)]


@pytest.mark.parametrize("was_planned", [False, True])
@pytest.mark.parametrize(("misfire", "runs"), [("skip", 0), ("run_once", 1), ("run_all", 100)])
def test_a_job_due_every_minute_and_down_four_days(misfire, runs, was_planned):
    worker = node()
    job = save("job", {"every": "1m", "misfire": misfire})
    if was_planned:
        go_back(seconds=50)
        lead()
        assert Run.objects.count() == 1
    go_back(days=4, seconds=-40 if was_planned else 10)

    assert not take(worker)
    lead()

    assert rows(job) == [("missed", FOUR_DAYS - runs)] + [("waiting", 1)] * runs
    missed, *kept = history(job)
    assert missed.last_slot - missed.scheduled_for == timedelta(minutes=missed.count - 1)
    assert Trigger.objects.get().planned == runs
    for expected in kept[:3]:
        assert take(worker) == [expected]
        end(Run.objects.get(pk=expected.pk))


def test_a_job_due_every_second_and_down_a_month_resumes_with_two_rows():
    job = save("job", {"cron": "* * * * * *"})
    go_back(days=30)

    lead()

    missed, once = history(job)[:2]
    assert missed.count == (once.scheduled_for - missed.scheduled_for).total_seconds()
    assert missed.count >= 30 * 86400 - 1
    assert once.cause == "catch_up"


@pytest.mark.parametrize("was_planned", [False, True])
@pytest.mark.parametrize("misfire", ["skip", "run_once", "run_all"])
def test_slots_that_a_calendar_excludes_during_an_outage_are_counted_once(misfire, was_planned):
    node()
    excluded = [second for second in range(60) if second % 5 < 3]
    exclude = {"cron": f"{','.join(map(str, excluded))} * * * * *"}
    save_calendars(ADMIN, [CalendarSpec.model_validate({"name": "most", "exclude": exclude})])
    save("job", {"cron": "* * * * * *", "calendar": "most", "misfire": misfire})
    first = int(Trigger.objects.get().next_at.timestamp()) - 600
    if was_planned:
        lead()
    go_back(minutes=10)

    lead()

    runs = list(Run.objects.all())
    last = int(max(run.last_slot or run.scheduled_for for run in runs).timestamp())
    is_excluded = [second % 60 in excluded for second in range(first, last + 1)]
    assert sum(run.count for run in runs) == len(is_excluded)
    assert sum(run.count for run in runs if "most" in run.reason) == sum(is_excluded)


def test_a_slot_that_was_cancelled_during_an_outage_is_not_also_missed():
    node()
    job = save("job", {"every": "4s"})
    lead()
    first, second, *_ = Run.objects.order_by("scheduled_for")
    cancel(ADMIN, [second])
    go_back(minutes=2)

    lead()

    runs = history(job)
    last = max(run.last_slot or run.scheduled_for for run in runs)
    span = last - (first.scheduled_for - timedelta(minutes=2))
    assert sum(run.count for run in runs) == span / timedelta(seconds=4) + 1
    assert [run.pk for run in runs if run.state == "cancelled"] == [second.pk]


def test_a_missed_row_stands_only_for_slots_in_a_row():
    node()
    job = save("job", {"every": "3s", "misfire": "skip"})
    lead()
    planned = list(Run.objects.order_by("scheduled_for"))
    cancel(ADMIN, [planned[1]])
    go_back(minutes=2)

    lead()

    assert rows(job)[:3] == [("missed", 1), ("cancelled", 1), ("missed", len(planned) - 2)]


def test_a_slot_within_the_threshold_runs_late():
    worker = node()
    save("job", {"every": "1h", "misfire": "skip"})
    go_back(hours=1, seconds=50)

    lead()

    assert [run.cause for run in take(worker)] == ["clock"]


def test_waiting_behind_an_earlier_run_is_not_a_misfire():
    worker = node()
    job = save("job", {"every": "1h", "misfire": "skip"})
    start(job)
    [long_run] = take(worker)
    go_back(hours=1)
    lead()
    go_back(minutes=30)
    lead()

    end(long_run)
    lead()

    assert [run.cause for run in take(worker)] == ["clock"]


def test_runs_do_not_pile_up_while_every_worker_is_busy():
    node()
    job = save("job", {"every": "10s"})

    for _ in range(5):
        go_back(seconds=10)
        lead()
    go_back(seconds=2)
    lead()

    assert [state for state, count in rows(job) for _ in range(count)] == ["waiting"] + [
        "missed"
    ] * 4


def test_missed_slots_do_not_count_towards_max_runs():
    job = save("job", {"every": "1m", "misfire": "run_all", "max_runs": 3})
    go_back(minutes=10, seconds=5)

    lead()

    assert rows(job) == [("missed", 7)] + [("waiting", 1)] * 3
    assert Trigger.objects.get().next_at is None


def test_a_trigger_that_cannot_be_computed_is_flagged_and_the_others_fire():
    broken, sound = (save(name, {"every": "1s"}) for name in ("broken", "sound"))
    broken.triggers.update(definition={"every": "1s", "timezone": "Mars/Olympus"})

    lead()

    assert "Mars/Olympus" in broken.triggers.get().error
    assert set(Run.objects.values_list("job", flat=True)) == {sound.pk}


def test_a_one_off_time_long_past_is_recorded_and_one_just_past_runs():
    now = database_now()
    old = save("old", {"at": now - timedelta(days=1)})
    fresh = save("fresh", {"at": now - timedelta(seconds=2)})

    assert (rows(old), rows(fresh)) == ([("missed", 1)], [("waiting", 1)])


def test_a_long_wait_for_a_worker_is_judged_a_few_triggers_at_a_time(monkeypatch):
    monkeypatch.setattr("jobs.engine.overdue.MOST_WITHDRAWN", 5)
    jobs = save_all(spec(name, {"every": "1h"}) for name in "abc")
    for _ in range(4):
        go_back(hours=1, seconds=2)
        lead()
    node()

    for judged in (1, 2, 3):
        lead()
        assert Run.objects.filter(cause="catch_up").count() == judged

    assert [rows(job) for job in jobs] == [[("missed", 3), ("waiting", 1)]] * 3
