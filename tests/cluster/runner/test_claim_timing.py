"""Runs are claimed a little ahead of their instant, and a burst of calls further ahead."""

import time
from datetime import timedelta

import pytest

from cluster.runner.claim_timer import BURST_AHEAD, BURST_SIZE, CLAIM_AHEAD, ClaimTimer
from cluster.runner.postgres.agenda import read_agenda
from cluster.runner.postgres.claims import claim
from cluster.runner.store import Agenda, ClaimQueue, Demand
from jobs.engine.slots import NewRun, insert, slot_of
from jobs.models import Run
from tests.rig.engine import node
from tests.rig.jobs import in_seconds, save, save_all, spec
from tests.rig.waiting import wait_for

CALLS = ClaimQueue("call", "")


def plan(job, count, instant):
    insert([NewRun(job.pk, slot_of(n, instant), "clock", instant) for n in range(count)])


@pytest.mark.parametrize(
    ("action", "count", "is_burst"),
    [("http", BURST_SIZE, False), ("http", BURST_SIZE + 1, True), ("shell", BURST_SIZE + 1, False)],
)
def test_only_many_calls_at_one_instant_are_a_burst(transactional_db, action, count, is_burst):
    job, instant = save(**{action: "http://127.0.0.1:1/"}, overlap="allow"), in_seconds(60)
    plan(job, count, instant)
    plan(job, 5, instant + timedelta(seconds=1))

    agenda = read_agenda(node(capacity={"call": 1, "process": 1}))

    assert agenda.bursts == ({CALLS: instant.timestamp()} if is_burst else {})


def test_a_claim_reaches_as_far_as_it_is_told_and_no_further(transactional_db):
    job, instant = save(http="http://127.0.0.1:1/", overlap="allow"), in_seconds(60)
    plan(job, 3, instant)
    plan(job, 5, instant + timedelta(microseconds=1))
    worker = node()

    assert claim(worker, CALLS, Demand(100)) == []
    assert len(claim(worker, CALLS, Demand(100, also_due_by=instant.timestamp()))) == 3
    assert set(Run.objects.filter(state="running").values_list("started_at")) == {(instant,)}


def test_a_burst_is_tried_early_once_and_never_before_its_head_start():
    def agenda(seconds_ahead):
        due = {CALLS: time.monotonic() + seconds_ahead}
        return Agenda(0, True, due, due, {}, {})

    timer = ClaimTimer()
    timer.set(far := agenda(60))
    assert timer.claim_at[CALLS] == far.bursts[CALLS] - BURST_AHEAD
    assert timer.demand(CALLS, 10).also_due_by == 0

    timer.set(near := agenda(BURST_AHEAD / 2))
    assert timer.demand(CALLS, 10).also_due_by == near.bursts[CALLS]
    timer.note_claim(CALLS, time.monotonic(), was_full=False)
    timer.set(near)
    assert timer.claim_at[CALLS] == near.bursts[CALLS] - CLAIM_AHEAD


def test_a_burst_is_called_once_and_never_early(nodes, target):
    nodes.start_all("a", "b")
    calls = [spec(f"j{n}", http=f"{target.url}/{n}") for n in range(BURST_SIZE + 200)]
    jobs, instant = save_all(calls), in_seconds(2)
    insert([NewRun(job.pk, slot_of(job.pk), "clock", instant) for job in jobs])

    wait_for(lambda: Run.objects.filter(state="succeeded").count() == len(jobs), "all end")

    assert sorted(call.path for call in target.calls) == sorted(f"/{n}" for n in range(len(jobs)))
    assert min(call.at for call in target.calls) >= instant.timestamp()
    # The history has when each really started, and not the instant that it was claimed for.
    assert not Run.objects.filter(started_at__lte=instant).exists()
