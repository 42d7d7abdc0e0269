"""A slot is its job, its trigger's line of descent and its nominal instant."""

import random
from collections import Counter
from contextlib import contextmanager
from datetime import timedelta
from unittest.mock import patch

import pytest

from jobs.engine.sql import database_now
from jobs.jobfile.applying import apply_file
from jobs.jobfile.reading import read
from jobs.models import Run, Trigger
from jobs.operations.pausing import set_triggers_paused
from jobs.operations.running import backfill
from tests.rig.engine import end, go_back, lead, node, take
from tests.rig.jobs import ADMIN, history, save, save_all, spec, start

pytestmark = pytest.mark.django_db(transaction=True)

SECOND, HOUR, DAY = timedelta(seconds=1), timedelta(hours=1), timedelta(days=1)
NINE, TEN, NOON = ({"cron": f"0 {hour} * * *"} for hour in (9, 10, 12))


@contextmanager
def at(instant):
    """Edits in here take place at that instant."""
    with patch("jobs.engine.replanning.database_now", lambda: instant):
        yield


def daily(instant, *more_hours, **settings):
    hours = ",".join(str((instant.hour + more) % 24) for more in (0, *more_hours))
    return {"cron": f"{instant.second} {instant.minute} {hours} * * *", **settings}


def twelve(trigger):
    return save_all(spec(f"j{number}", trigger) for number in range(12))


def to_run():
    return Run.objects.filter(state="waiting")


@pytest.mark.parametrize("misfire", ["run_once", "skip"])
@pytest.mark.parametrize(
    "jitters", [("30s", "30s"), ("30s", None), ("1h", None), ("30s", "1h"), ("1h", "2h", "10m")]
)
def test_a_slot_runs_once_whatever_is_edited_midway_through_its_jitter(jitters, misfire):
    nominal = database_now().replace(microsecond=0) + DAY
    half = (30 * SECOND if jitters[0] == "30s" else HOUR) / 2
    with at(nominal - HOUR):
        jobs = twelve(daily(nominal, jitter=jitters[0], misfire=misfire))

    for number, jitter in enumerate(jitters[1:]):
        with at(nominal + half + number * SECOND):
            twelve(daily(nominal, 6, jitter=jitter, misfire=misfire))
        if not number:  # These have run, and the history has been pruned.
            have_run = list(Run.objects.values_list("job", flat=True))
            Run.objects.all().delete()
    soon = (nominal + half, nominal + 3 * HOUR)
    later = Trigger.objects.filter(next_at__range=soon).values_list("job", flat=True)

    planned = to_run().values_list("job", flat=True)
    assert Counter([*have_run, *planned, *later]) == {job.pk: 1 for job in jobs}


@pytest.mark.parametrize(("limit", "runs"), [(100, 10), (3, 3)])
def test_slots_that_less_jitter_puts_in_the_past_still_run(limit, runs, monkeypatch):
    trigger = {"cron": "* * * * * *", "misfire": "skip", "misfire_limit": limit}
    now = database_now() + DAY
    for user in ("jobs.models.job", "jobs.schedules.timetable"):
        monkeypatch.setattr(f"{user}.jitter_offset", lambda *_: 10 * SECOND)

    with at(now):
        save("job", trigger | {"jitter": "1m"})
        save("job", trigger)

    assert (to_run().count(), sum(run.count for run in Run.objects.all())) == (runs, 10)


def test_less_jitter_brings_forward_no_time_that_is_new():
    nominal = database_now().replace(microsecond=0) + DAY
    twelve(daily(nominal + 6 * HOUR, jitter="1h"))
    Trigger.objects.update(next_at=None)

    with at(nominal + SECOND):
        twelve(daily(nominal))

    assert not Run.objects.exists()


@pytest.mark.parametrize(
    "edit",
    [{"jitter": "3s"}, {"jitter": None}, {"timezone": "Etc/UTC"}, {"cron": "*/10 * * * * *"}],
)
def test_a_slot_keeps_its_key_through_an_edit(edit):
    def keys():
        lead()
        runs = to_run().filter(scheduled_for__gt=database_now())
        return {run.scheduled_for.timestamp() // 5: run.slot for run in runs}

    trigger = {"cron": "*/5 * * * * *", "jitter": "1s"}
    save("job", trigger)
    before = keys()

    save("job", trigger | edit)
    after = keys()

    assert (shared := before.keys() & after.keys())
    assert [after[slot] for slot in shared] == [before[slot] for slot in shared]


def test_a_one_off_time_that_has_run_does_not_run_again_in_another_default_zone():
    worker, instant = node(), (database_now() - 2 * SECOND).isoformat()
    job = f"{{name: job, shell: {{command: x}}, triggers: [{{at: '{instant}'}}]}}"

    for zone in ("UTC", "Europe/Berlin"):
        apply_file(ADMIN, read(f"defaults: {{timezone: {zone}}}\njobs: [{job}]".encode(), "f.yaml"))
        for run in take(worker):
            end(run)

    assert [run.state for run in Run.objects.all()] == ["succeeded"]


def test_a_one_off_time_that_is_saved_within_its_jitter_runs_once():
    jobs = twelve({"at": database_now() - 5 * SECOND, "jitter": "15s"})

    lead()

    assert Counter(run.job for run in to_run()) == dict.fromkeys(jobs, 1)


def test_a_one_off_time_that_is_moved_to_just_now_runs():
    save("job", {"at": "2100-01-01"})

    job = save("job", {"at": database_now() - SECOND})

    assert [run.state for run in history(job)] == ["waiting"]


@pytest.mark.parametrize(
    ("before", "after", "successor"),
    [
        ([NINE], [TEN], 0),
        ([NINE], [NINE | {"timezone": "Asia/Tokyo"}], 0),
        ([NINE, TEN], [{"every": "1h"}, NOON, {"cron": "0 13 * * *"}], 1),
        ([NINE, TEN], [NOON, {"cron": "0 0 9 * * *", "jitter": "1m"}], 1),
        ([NINE | {"name": "a"}, TEN], [NINE, {"every": "1h", "name": "a"}], 1),
        ([NINE | {"name": "a"}], [TEN | {"name": "b"}], 0),
        (
            [NINE | {"params": {"a": 1}}, NINE],
            [NINE | {"jitter": "1m"}, NINE | {"params": {"a": 1}, "jitter": "1m"}],
            1,
        ),
        ([NINE, TEN], [TEN], None),
        ([NINE], [{"every": "1h"}], None),
    ],
)
def test_a_pause_goes_to_the_triggers_successor(before, after, successor):
    job = save("job", *before)
    set_triggers_paused(ADMIN, job.triggers.filter(position=0), True)

    save("job", *after)

    expected = [(place == successor,) * 2 for place in range(len(after))]
    assert [(t.paused, t.next_at is None) for t in job.triggers.all()] == expected


def test_a_trigger_that_was_resumed_by_hand_stays_resumed():
    job = save("job", NINE | {"paused": True})
    set_triggers_paused(ADMIN, job.triggers.all(), False)

    save("job", TEN | {"paused": True})

    assert Trigger.objects.get().next_at.hour == 10


@pytest.mark.parametrize(
    ("before", "edit", "is_kept"),
    [
        ({"every": "1h"}, {"timezone": "Asia/Tokyo"}, True),
        ({"every": "1h"}, {"jitter": "1m"}, True),
        (NINE, {"cron": "0 0 9 * * *"}, True),
        (NINE | {"timezone": "Asia/Calcutta"}, {"timezone": "Asia/Kolkata"}, True),
        ({"every": "1h"}, {"every": "2h"}, False),
        ({"every": "1h", "weekdays": "mon"}, {"timezone": "Asia/Tokyo"}, False),
        (NINE, {"timezone": "Europe/London"}, False),
    ],
)
def test_the_count_and_the_grid_last_as_long_as_the_times(before, edit, is_kept):
    save("job", before | {"max_runs": 5})
    go_back(minutes=1)
    Trigger.objects.update(planned=3, next_at=None)
    anchor = Trigger.objects.get().anchor

    save("job", before | edit | {"max_runs": 5})

    trigger = Trigger.objects.get()
    assert (trigger.runs_left, trigger.anchor == anchor) == (2 if is_kept else 5, is_kept)


def test_a_named_trigger_can_change_its_kind_while_it_runs():
    worker, parent = node(), save("parent")
    job = save("job", {"every": "1h", "name": "a"})
    go_back(hours=1)
    lead()
    [run] = take(worker)

    save("job", {"delay": "1h", "name": "a"})
    end(run)
    assert job.triggers.get().next_at
    save("job", {"after": "parent", "name": "a"})
    start(parent)
    end(take(worker)[0])

    assert [run.cause for run in history(job)] == ["clock", "follower"]


@pytest.mark.parametrize(("misfire", "state"), [("run_once", "waiting"), ("skip", "missed")])
def test_a_slot_that_misfires_after_an_edit_is_still_the_old_schedules(misfire, state):
    job = save("job", {"every": "1h", "misfire": misfire})
    go_back(hours=1)
    lead()
    go_back(minutes=10)
    [slot] = history(job)
    save("job", {"every": "2 days", "misfire": misfire})

    node()
    lead()

    assert [(run.slot, run.state, run.count) for run in history(job)] == [(slot.slot, state, 1)]


@pytest.mark.parametrize("seed", range(5))
def test_every_slot_is_accounted_for_once_through_random_edits_and_pauses(seed):
    chance = random.Random(seed)
    first = now = (database_now() + DAY).replace(second=0, microsecond=0)
    with at(first - SECOND):
        job = save("job", {"cron": "* * * * *"})

    for _ in range(25):
        now += chance.uniform(0, 150) * SECOND
        trigger = {
            "cron": chance.choice(["* * * * *", "0 * * * * *"]),
            "timezone": chance.choice(["UTC", "Asia/Tokyo"]),
            "jitter": chance.choice([None, "30s", "5m"]),
            "misfire": chance.choice(["skip", "run_once", "run_all"]),
        }
        with at(now):
            if chance.random() < 0.3:
                set_triggers_paused(ADMIN, job.triggers.all(), chance.random() < 0.5)
            else:
                save("job", trigger)
    with at(now + HOUR):
        save("job", {"cron": "* * * * *"})
        set_triggers_paused(ADMIN, job.triggers.all(), False)

    assert sum(run.count for run in Run.objects.all()) == (now + HOUR - first) // (60 * SECOND) + 1


@pytest.mark.parametrize(
    ("trigger", "days", "runs"),
    [
        ({"every": "1 day"}, 7, 7),
        ({"every": "24h"}, 7, 7),
        ({"every": "1 month"}, 100, 4),
        ({"every": "1 day", "starts_at": -2.5}, 7, 3),
    ],
)
@pytest.mark.parametrize("is_retimed", [False, True])
def test_a_backfill_extends_the_grid_backwards(trigger, days, runs, is_retimed):
    if "starts_at" in trigger:
        trigger = trigger | {"starts_at": database_now() + trigger["starts_at"] * DAY}
    if is_retimed:
        save("job", {"every": "1h"})
    job, now = save("job", trigger), database_now()

    assert [backfill(ADMIN, job, now - days * DAY, now) for _ in range(2)] == [runs, 0]


def test_a_backfill_knows_what_succeeded_under_another_jitter():
    worker, job = node(), save("job", {"every": "1 day", "jitter": "1h"})
    now = database_now()
    last_week = (now - 7.5 * DAY, now - 0.5 * DAY)
    backfill(ADMIN, job, *last_week)
    for state in ("failed", *["succeeded"] * 6):
        end(take(worker)[0], state)

    save("job", {"every": "1 day"})

    assert backfill(ADMIN, job, *last_week) == 1
    assert to_run().get().attempt == 2


def test_a_backfill_runs_each_trigger_of_one_instant():
    worker, job = node(), save("job", NINE | {"params": {"a": 1}}, NINE | {"params": {"a": 2}})
    now = database_now()
    backfill(ADMIN, job, now - DAY, now)
    for state in ("succeeded", "failed"):
        end(take(worker)[0], state)

    assert backfill(ADMIN, job, now - DAY, now) == 1
