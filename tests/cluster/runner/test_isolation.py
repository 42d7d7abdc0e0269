"""A node that is cut off acts before its lease ends, on a scripted clock."""

import asyncio
import json
import math
import random
import signal
import time
from unittest.mock import AsyncMock

import pytest

from cluster.node.shared_state import SharedState
from cluster.runner.claim_timer import ClaimTimer
from cluster.runner.dispatcher import Dispatcher
from cluster.runner.execution import Execution
from cluster.runner.isolation import prevent_overlaps
from cluster.runner.store import Claim, Claimed, ClaimQueue
from jobs.actions.process_family import Family
from tests.cluster.runner import scripted
from tests.cluster.runner.scripted import EPOCH, NODE, Clock, Disk, Row, Spool, Store

LEASE, CUT_OFF_AT, BACK_AT = 5, 1002, 1040


def cut_off(monkeypatch, rival_at, **settings):
    """What happened to a run that would go on for ever, and when."""
    clock, chance, events = Clock(), random.Random(1), {}
    store, shared = Store(clock, chance), SharedState.create()
    shared.node_id = NODE
    store.rows[1] = Row(1, ClaimQueue("process", ""), EPOCH, rival_at=rival_at + EPOCH)

    def beat():
        store.is_away = CUT_OFF_AT < clock.now < BACK_AT
        if not store.is_away:
            shared.lease_ends = clock.now + LEASE
        clock.after(1, beat)

    async def send(_family, number):
        events.setdefault(number, clock.now)
        return []

    class Workers:
        async def call(self, _request, attempt):
            attempt.process = 1
            try:
                await loop.create_future()
            finally:
                events.setdefault("ended", clock.now)  # the store may hand over a next step

    async def dispatch():
        await Dispatcher(shared, {"process": 1}, store, Spool(chance, Disk(False)), Workers()).run()

    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: clock.now)
        patch.setattr(Family, "signal", send)
        patch.setattr(scripted, "WORK", json.dumps(json.loads(scripted.WORK) | settings))
        loop = clock.new_loop()
        beat()
        clock.after(100, loop.stop)
        task = loop.create_task(dispatch())
        loop.run_forever()
        assert not task.done()
        seen = dict(events)
        clock.close(loop)
    return seen


def test_a_run_that_must_not_be_isolated_has_time_to_die_within_the_lease(monkeypatch):
    events = cut_off(monkeypatch, math.inf, stop_if_isolated=True)

    assert CUT_OFF_AT + 3 < events["ended"] < CUT_OFF_AT + LEASE - 0.5


@pytest.mark.parametrize(("rival_at", "could_start_at"), [(0, CUT_OFF_AT + LEASE), (1020, 1020)])
def test_a_run_is_suspended_just_before_a_rival_could_start(monkeypatch, rival_at, could_start_at):
    events = cut_off(monkeypatch, rival_at)

    assert events.keys() == {signal.SIGSTOP, signal.SIGCONT}
    assert could_start_at - 1.5 < events[signal.SIGSTOP] < could_start_at - 0.5
    assert BACK_AT <= events[signal.SIGCONT] < BACK_AT + 2


@pytest.mark.parametrize("rival_at", [BACK_AT + 2, math.inf])
def test_a_run_with_no_slot_in_its_way_is_left_alone(monkeypatch, rival_at):
    assert cut_off(monkeypatch, rival_at) == {}


def test_time_spent_suspended_does_not_count_towards_the_timeout(monkeypatch):
    events = cut_off(monkeypatch, 0, timeout="20s")

    suspended = events[signal.SIGCONT] - events[signal.SIGSTOP]
    assert events["ended"] == pytest.approx(1000 + 20 + suspended, abs=0.2)


def test_a_run_that_is_only_prepared_is_not_lost_to_a_late_heartbeat():
    work = json.dumps(json.loads(scripted.WORK) | {"stop_if_isolated": True})
    claimed, workers = Claimed(1, "", 1, EPOCH, "UTC", EPOCH, None, work, 1), AsyncMock()
    execution, workers.call.return_value = Execution(claimed, "worker", Claim([claimed], {})), None
    execution.prepare(workers)

    prevent_overlaps([execution], ClaimTimer())

    assert asyncio.run(execution.perform(workers)) == ("succeeded", "")
