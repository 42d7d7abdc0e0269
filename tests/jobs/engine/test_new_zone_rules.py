"""An upgrade can move a slot that a trigger's cursor already points at."""

from datetime import UTC, datetime, timedelta

import pytest

from jobs.engine import planning
from jobs.models import Run
from tests.rig.jobs import save

SLOT = datetime(2040, 1, 10, 16, tzinfo=UTC)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def planned(cursor, **settings):
    job = save("job", {"cron": "0 9 * * *", "timezone": "America/Vancouver", **settings})
    trigger = job.triggers.get()
    trigger.next_at, now = cursor, cursor - timedelta(seconds=15)
    planning.plan([trigger], now, cursor)
    return list(Run.objects.values_list("scheduled_for", "state")), trigger.next_at


@pytest.mark.parametrize(("misfire", "state"), [("run_once", "waiting"), ("skip", "missed")])
def test_a_slot_that_moved_earlier_is_a_misfire_and_is_not_lost(db, misfire, state):
    assert planned(SLOT + HOUR, misfire=misfire) == ([(SLOT, state)], SLOT + DAY)


def test_a_slot_that_moved_later_is_waited_for(db):
    assert planned(SLOT - HOUR) == ([], SLOT)


def test_the_slot_before_one_that_moved_later_does_not_run_again(db):
    assert planned(SLOT + HOUR, cron="0 9,11 * * *") == ([], SLOT + 2 * HOUR)
