"""A job's failures in a row go by its slots' times, in whatever order they end."""

import random

import pytest

from jobs.models import Job, Run
from jobs.operations.running import rerun
from tests.rig.alerts import raised, rule, run_to
from tests.rig.engine import end, go_back, node, take
from tests.rig.jobs import ADMIN, save, start

pytestmark = pytest.mark.django_db(transaction=True)


def retry(run, state, worker):
    rerun(ADMIN, [run])
    end(take(worker)[0], state)
    return Job.objects.get().failures


@pytest.mark.parametrize(
    ("states", "retried", "outcome", "streak"),
    [
        ("failed failed", 0, "succeeded", 1),
        ("failed failed", 1, "succeeded", 0),
        ("failed failed", 0, "failed", 2),
        ("failed failed", 1, "failed", 2),
        ("failed succeeded", 0, "failed", 0),
        ("succeeded failed", 0, "succeeded", 1),
        ("succeeded", 0, "failed", 1),
    ],
)
def test_a_retry_counts_in_its_slots_place(states, retried, outcome, streak):
    worker, job = node(), save()
    runs = [run_to(job, state, worker) for state in states.split()]
    assert retry(runs[retried], outcome, worker) == streak


def test_a_job_has_recovered_only_when_its_latest_slot_has():
    worker, job = node(), save()
    first, second = run_to(job, "failed", worker), run_to(job, "failed", worker)
    rule(when="recovered")
    retry(first, "succeeded", worker)
    assert raised() == []
    retry(second, "succeeded", worker)
    assert raised() == [("recovered", "default/job", 1)]


@pytest.mark.parametrize("seed", range(8))
def test_overlapping_runs_and_their_retries_may_end_in_any_order(seed):
    chance, worker, job = random.Random(seed), node(), save(overlap="allow", retries=1)
    for _ in range(7):
        start(job)
    running, failed = take(worker), {}
    while running:
        run = running.pop(chance.randrange(len(running)))
        state = chance.choice(["failed", "failed", "failed", "succeeded"])
        end(run, state)
        if state == "succeeded" or run.attempt == 2:
            failed[run.slot] = state == "failed"
        go_back(minutes=1)
        running += take(worker)
        slots = Run.objects.filter(attempt=1, slot__in=failed).order_by("-scheduled_for")
        latest_first = [failed[each.slot] for each in slots]
        assert Job.objects.get().failures == [*latest_first, False].index(False)
