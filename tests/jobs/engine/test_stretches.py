"""A stretch has the id of its first slot, and must not be lost when that slot has a row already."""

from datetime import timedelta

import pytest

from jobs.engine.sql import database_now
from jobs.models import Run
from jobs.operations.calendars import save_calendars
from jobs.operations.pausing import set_group_paused, set_jobs_paused
from jobs.operations.running import backfill, cancel
from jobs.schedules import CalendarSpec
from tests.rig.engine import go_back, lead, node
from tests.rig.jobs import ADMIN, history, save

pytestmark = pytest.mark.django_db(transaction=True)

HOURLY = {"every": "1h", "misfire": "skip"}


def rows(job):
    return [(run.state, run.count) for run in history(job, attempt=1)]


@pytest.fixture
def job_whose_next_slot_is_cancelled():
    job = save("job", HOURLY)
    go_back(minutes=59, seconds=47)
    lead()
    cancel(ADMIN, [Run.objects.get()])
    return job


def test_a_pause_that_begins_at_a_cancelled_slot_has_its_row(job_whose_next_slot_is_cancelled):
    job = job_whose_next_slot_is_cancelled

    set_jobs_paused(ADMIN, [job], True)
    go_back(hours=7.5)
    lead()
    set_jobs_paused(ADMIN, [job], False)

    assert rows(job) == [("cancelled", 1), ("skipped", 7)]


def test_so_has_an_outage_after_an_edit(job_whose_next_slot_is_cancelled):
    job = save("job", HOURLY | {"params": {"edited": True}})

    go_back(hours=7.5)
    lead()

    assert rows(job) == [("cancelled", 1), ("missed", 7)]


def test_a_backfill_while_no_node_runs_does_not_take_the_place_of_the_missed_slots():
    job = save("job", HOURLY)
    go_back(hours=7.5)
    now = database_now()

    assert backfill(ADMIN, job, now - timedelta(hours=7), now - timedelta(hours=6)) == 1
    node()
    lead()

    assert rows(job) == [("missed", 7)]
    assert [run.attempt for run in history(job, cause="backfill")] == [2]


def test_an_excluded_stretch_that_new_zone_rules_have_moved_stops_no_pause():
    today = database_now().date()
    closed = {"dates": [today + timedelta(days=days) for days in range(-1, 5)]}
    save_calendars(ADMIN, [CalendarSpec(name="closed", exclude=closed)])
    job = save("job", {"every": "1 day", "calendar": "closed"})
    go_back(hours=23, minutes=59, seconds=55)
    lead()
    as_old_rules_had_it = Run.objects.get().scheduled_for - timedelta(hours=1)
    Run.objects.update(scheduled_for=as_old_rules_had_it)

    set_group_paused(ADMIN, "", True)

    assert rows(job) == [("skipped", 1)]
