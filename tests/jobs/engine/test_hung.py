from datetime import timedelta

import pytest

from jobs.engine.hung import hung_runs
from jobs.engine.overdue import WAS_PAUSED
from jobs.engine.overlap import STILL_RUNNING
from jobs.engine.sql import database_now
from jobs.models import Run
from tests.jobs.pages.conftest import add_run
from tests.rig.jobs import save

pytestmark = pytest.mark.django_db


def slots_held_up():
    return [hung.slots for hung in hung_runs(Run.objects.all(), database_now())]


@pytest.mark.parametrize(
    ("seconds", "slots", "usual", "expected"),
    [
        (70, 66, None, [66]),
        (70, 66, 1, [66]),
        (70, 66, 60, []),  # It always takes about this long.
        (5, 4, None, []),
        (600, 2, 1, []),
        (90_000, 1, 60, [1]),  # A daily job.
        (90_000, 0, 60, []),
    ],
)
def test_a_run_has_hung_if_it_holds_up_slots_for_longer_than_usual(seconds, slots, usual, expected):
    job = save()
    if usual:
        began = database_now() - timedelta(days=2)
        add_run(job, ago=200_000, started_at=began, finished_at=began + timedelta(seconds=usual))
    add_run(job, "running", seconds)
    add_run(job, "skipped", 2, reason=WAS_PAUSED, count=50)
    for slot in range(slots):
        add_run(job, "skipped" if slot else "waiting", slot + 1, reason=STILL_RUNNING)
    assert slots_held_up() == expected


def test_a_fixed_delay_makes_no_slots_and_hangs_all_the_same():
    job = save("job", {"delay": "10s"})
    add_run(job, "running", 65, cause="delay", trigger=job.triggers.get())
    assert slots_held_up() == [6]
