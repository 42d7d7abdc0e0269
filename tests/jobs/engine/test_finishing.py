from dataclasses import replace
from datetime import timedelta

import pytest
from django.db import IntegrityError, transaction

from jobs.engine.finishing import finish
from jobs.engine.results import Result
from jobs.engine.sql import database_now
from jobs.models import Job, Run
from jobs.operations.running import cancel
from tests.rig.engine import end, go_back, node, take
from tests.rig.jobs import ADMIN, history, save, start

pytestmark = pytest.mark.django_db(transaction=True)


def test_the_delay_between_retries_doubles_up_to_a_cap():
    worker, job = node(), save(retries=4, retry_delay="20m")
    start(job)
    waits = []

    for _ in range(5):
        [run] = take(worker)
        before = database_now()
        end(run, "failed")
        after = database_now()
        assert not take(worker)
        waits += [(r.due_at - after, r.due_at - before) for r in history(job, state="waiting")]
        go_back(hours=2)

    for (at_least, at_most), minutes in zip(waits, (20, 40, 60, 60), strict=True):
        assert at_most >= timedelta(minutes=minutes)
        assert at_least <= timedelta(minutes=minutes) * 1.2
    assert len({run.slot for run in history(job)}) == 1
    assert Job.objects.get().failures == 1


def test_a_recovery_does_not_use_up_a_retry():
    worker, job = node(), save(retries=1, retry_delay=0, recover=True)
    start(job)

    for state in ("lost", "timed_out", "failed"):
        end(take(worker)[0], state)

    assert [run.cause for run in history(job)] == ["manual", "recovery", "retry"]


def test_a_run_that_was_asked_to_stop_is_not_retried():
    worker, job = node(), save(retries=3)
    start(job)
    [run] = take(worker)
    cancel(ADMIN, [run])

    end(run, "failed")

    assert Run.objects.count() == 1


def test_a_result_counts_once_and_only_from_the_owner():
    worker, parent = node(), save("parent")
    follower = save("follower", {"after": "parent"})
    start(parent)
    [run] = take(worker)
    result = Result(run.pk, run.owner, "succeeded", database_now())

    with transaction.atomic():
        assert finish([replace(result, owner=run.owner + 1), replace(result, owner=None)]) == set()
        assert finish([result]) == {run.pk}
        assert finish([replace(result, state="failed")]) == set()

    assert [run.state for run in history(parent)] == ["succeeded"]
    assert len(history(follower)) == 1


def test_a_follower_stops_at_its_max_runs():
    worker, parent = node(), save("parent")
    follower = save("follower", {"after": "parent", "max_runs": 2}, http="http://127.0.0.1:1")

    for _ in range(3):
        start(parent)
        end(take(worker)[0])

    assert len(history(follower)) == 2


def test_a_success_clears_the_count_of_failures():
    worker, job = node(), save()
    counts = []

    for state in ("failed", "lost", "succeeded"):
        start(job)
        end(take(worker)[0], state)
        counts.append(Job.objects.get().failures)

    assert counts == [1, 2, 0]


def test_the_database_refuses_an_overlap_and_impossible_states():
    worker, job = node(), save()
    first, second = start(job), start(job)
    assert take(worker) == [first]
    running = {"state": "running", "owner": 2, "started_at": database_now()}

    for impossible in (running, {"state": "succeeded"}, {"owner": 2}, {"slot": first.slot}):
        with pytest.raises(IntegrityError):
            Run.objects.filter(pk=second.pk).update(**impossible)
