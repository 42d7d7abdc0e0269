import pytest

from jobs.models import Run
from tests.cluster.runner.test_bad_rows import locked
from tests.rig.engine import end, go_back, lead, node, take
from tests.rig.jobs import save, start

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_job_that_no_longer_allows_overlap_waits_for_the_runs_that_are_going():
    worker, job = node(), save(overlap="allow")
    start(job), start(job)
    going = take(worker)

    later = start(save(overlap="queue"))

    for run in going:
        assert not take(worker)
        end(run)
    assert take(worker) == [later]


def test_a_run_that_is_locked_keeps_no_other_from_being_replaced():
    for name in "ab":
        start(save(name, {"every": "1h"}, overlap="replace"))
    blocked, free = take(node())
    go_back(hours=1, seconds=2)
    asked_to_stop = Run.objects.exclude(stop_request="").order_by("pk")

    with locked("jobs_run", blocked.pk):
        lead(), lead()
        assert list(asked_to_stop.all()) == [free]
    lead()

    assert set(asked_to_stop.all()) == {blocked, free}
