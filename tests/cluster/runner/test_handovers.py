"""A run that is handed over in a commit whose reply never comes, on a scripted clock."""

import random
import time

import pytest

from cluster.node.shared_state import SharedState
from cluster.runner.dispatcher import Dispatcher
from cluster.runner.store import ClaimQueue, Unavailable
from jobs.engine.workflows.handover import Handed
from tests.cluster.runner.scripted import EPOCH, NODE, WORK, Clock, Disk, Row, Spool, Store


class SlowToCommit(Store):
    """As while a synchronous standby is away: the commit shows only after the node has given up."""

    shows_after = 0

    async def record(self, results, offer=None):
        if 2 in self.rows:
            return await super().record(results, offer)
        first = self.rows[1]
        second = self.rows[2] = Row(2, first.queue, EPOCH, "behind the first")
        first.locked_until = self.clock.now + self.shows_after
        offer.taken.append(Handed(2, first.queue.lane, "", 1, EPOCH, "UTC", None, WORK, None))

        def show():
            first.state = "succeeded"
            second.state, second.owner, second.is_marked = "running", NODE, True

        self.clock.after(self.shows_after, show)
        raise Unavailable("the database did not answer")

    def _add_next_step(self, *_):
        pass


@pytest.mark.parametrize("seconds", [0, 0.1, 1, 5, 5.1, 5.2])
def test_it_runs_once_and_is_not_lost_however_late_the_commit_shows(monkeypatch, seconds):
    clock, chance, called = Clock(), random.Random(1), []
    store, shared = SlowToCommit(clock, chance), SharedState.create()
    store.rows[1], store.shows_after = Row(1, ClaimQueue("worker", ""), EPOCH), seconds
    shared.node_id, shared.lease_ends = NODE, clock.now + 100

    class Workers:
        async def call(self, _request, attempt):
            called.append(attempt.id)

    async def dispatch():
        await Dispatcher(shared, {"worker": 1}, store, Spool(chance, Disk(False)), Workers()).run()

    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: clock.now)
        loop = clock.new_loop()
        clock.after(20, loop.stop)
        task = loop.create_task(dispatch())
        loop.run_forever()
        assert not task.done()
        clock.close(loop)

    assert (called, store.rows[2].state) == ([1, 2], "succeeded")
