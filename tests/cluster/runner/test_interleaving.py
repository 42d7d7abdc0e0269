"""The real dispatcher and recorder, through seeded mixtures of all that can happen to a node."""

import logging
import os
import random
import time

import pytest

from cluster.node.shared_state import Phase, SharedState
from cluster.runner.dispatcher import Dispatcher
from cluster.runner.store import ClaimQueue
from tests.cluster.runner.scripted import EPOCH, NODE, Clock, Disk, Row, Spool, Store, Workers

CAPACITY = {"call": 6, "process": 3, "worker": 2}
LEASE, TROUBLED_SECONDS, SETTLING_SECONDS = 5, 20, 150


class Scenario:
    """Runs fall due amid trouble. The trouble then ends, and all must come right."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.clock = Clock()
        self.store, self.disk = Store(self.clock, chance), Disk(is_full=chance.random() < 0.3)
        self.shared = SharedState.create()
        self.shared.node_id, self.shared.hears_hints = NODE, chance.random() < 0.8
        self.begun, self.outcomes, self.faults = set(), {}, []
        self.excused = set()  # Runs whose result no dispatcher could have saved.
        self.loop, self.is_calm = None, False

        self.store.error_rate = chance.choice([0, 0.05, 0.2])
        self.beat()
        for _ in range(12):
            self.clock.after(chance.uniform(0, TROUBLED_SECONDS), self.add_runs)
        events = [self.cancel, self.cancel, self.outage, self.freeze, self.forget, self.edit]
        for event in chance.choices([*events, self.stop, self.crash], k=chance.randrange(8)):
            self.clock.after(chance.uniform(0, TROUBLED_SECONDS), event)
        self.clock.after(TROUBLED_SECONDS + 1, self.calm_down)

    def beat(self):
        if not self.store.is_away:
            self.store.is_alive = True
            self.shared.lease_ends = self.clock.now + LEASE
        self.clock.after(1, self.beat)
        self.clock.after(LEASE + 0.001, self.reap_if_silent)

    def reap_if_silent(self):
        if self.shared.lease_left < 0:
            self.store.reap()

    def add_runs(self):
        queue = ClaimQueue(self.chance.choice(list(CAPACITY)), self.chance.choice(["", "", "pool"]))
        due_at = self.clock.now + EPOCH + self.chance.choice([0, 0.1, 1])
        for _ in range(self.chance.choice([1, 2, 8])):
            number = len(self.store.rows) + 1
            self.store.rows[number] = Row(number, queue, due_at)
            self.store.rows[number].refuses_output = self.chance.random() < 0.03
        self.shared.wake_pipe.send()

    def cancel(self):
        for row in self.store.rows.values():
            if row.is_ours and self.chance.random() < 0.5:
                row.stop_request = "cancelled"
        self.shared.wake_pipe.send()

    def edit(self):
        """Just as new runs are claimed. It holds the rows of some jobs for a while."""
        for row in self.store.rows.values():
            if self.chance.random() < 0.3:
                row.locked_until = self.clock.now + 8
        self.add_runs()
        for _ in range(5):
            self.clock.after(self.chance.uniform(0, 0.1), self.store.revoke)

    def outage(self):
        self.store.is_away = True
        self.clock.after(self.chance.uniform(0, 9), lambda: setattr(self.store, "is_away", False))

    def freeze(self):
        """The whole machine, for longer than its lease, just after it has claimed."""

        def thaw_later():
            self.clock.now += LEASE + 1
            self.store.reap()
            self.outage()

        self.add_runs()
        self.clock.after(self.chance.uniform(0, 0.1), thaw_later)

    def forget(self):
        """An asynchronous standby takes over, which has a claim and lacks its result."""
        for row in self.store.rows.values():
            if row.recorded and row.id in self.begun_by_this_one and self.chance.random() < 0.3:
                row.state, row.recorded = "running", ""
                self.excused.add(row.id)

    def stop(self):
        self.shared.advance_to(Phase.FINISHING)
        if self.chance.random() < 0.5:
            self.clock.after(self.chance.random(), self.hurry)

    def hurry(self):
        if self.shared.is_stopping:
            self.shared.advance_to(Phase.ABORTING)

    def excuse_what_is_only_in_memory(self):
        unrecorded = {number for number in self.outcomes if not self.store.rows[number].recorded}
        self.excused |= unrecorded - self.disk.run_ids

    def crash(self):
        self.excuse_what_is_only_in_memory()
        self.dispatcher_is_dead = True
        self.loop.stop()

    def calm_down(self):
        self.store.error_rate = 0
        self.clock.after(SETTLING_SECONDS, self.finish)
        self.finish_if_idle()

    def finish_if_idle(self):
        if self.store.is_away or self.unfinished() or self.dropped():
            self.clock.after(1, self.finish_if_idle)
        else:
            self.finish()

    def finish(self):
        self.is_calm = True
        self.loop.stop()

    def on_begin(self, number):
        if self.dispatcher_is_dead:
            return
        if number in self.begun:
            self.faults.append(f"run {number} began twice")
        if self.clock.now + EPOCH < self.store.rows[number].due_at:
            self.faults.append(f"run {number} began early")
        if not self.store.rows[number].is_marked:
            self.faults.append(f"run {number} began with no mark")
        if self.store.rows[number].is_reaped:
            self.faults.append(f"run {number} began after it had been declared lost")
        self.begun.add(number)
        self.begun_by_this_one.add(number)

    def on_end(self, number, state):
        if not self.dispatcher_is_dead:
            self.outcomes[number] = state

    def unfinished(self):
        return [row for row in self.store.rows.values() if row.state in ("waiting", "running")]

    def dropped(self):
        rows = [self.store.rows[number] for number in self.outcomes.keys() - self.excused]
        return [row for row in rows if row.state != self.outcomes[row.id] and not row.has_rival]

    def play(self):
        """A dispatcher follows each one that stops or crashes."""
        while not self.is_calm:
            self.shared.phase, self.dispatcher_is_dead = Phase.WORKING, False
            self.loop, self.begun_by_this_one = self.clock.new_loop(), set()
            task = self.loop.create_task(self.dispatch())
            self.loop.run_forever()
            if task.done():
                task.result()
            self.dispatcher_is_dead = True
            self.clock.close(self.loop)
        for pipe in (self.shared.wake_pipe, self.shared.restarts):
            for descriptor in vars(pipe).values():
                os.close(descriptor)
        self.faults += [f"{row} never ended" for row in self.unfinished()]
        self.faults += [f"{row} had {self.outcomes[row.id]}" for row in self.dropped()]

    async def dispatch(self):
        workers = Workers(self.chance, self.on_begin, self.on_end)
        try:
            spool = Spool(self.chance, self.disk)
            await Dispatcher(self.shared, CAPACITY, self.store, spool, workers).run()
            self.on_exit()
        finally:
            self.loop.stop()

    def on_exit(self):
        if self.shared.phase == Phase.ABORTING:
            if self.disk.is_full:
                self.excuse_what_is_only_in_memory()
        elif self.shared.lease_left > 0:  # The node now leaves, and whatever it owns is reaped.
            self.faults += [f"{row} was left unrecorded" for row in self.dropped()]


@pytest.mark.parametrize("seeds", [range(n, n + 100) for n in range(0, 400, 100)], ids=str)
def test_no_run_begins_twice_and_no_result_is_dropped(seeds, monkeypatch, caplog):
    caplog.set_level(logging.CRITICAL, "cluster")
    begun = 0
    for seed in seeds:
        scenario = Scenario(seed)
        with monkeypatch.context() as patch:
            patch.setattr(time, "monotonic", lambda clock=scenario.clock: clock.now)
            patch.setattr(time, "time", lambda clock=scenario.clock: clock.now + EPOCH)
            scenario.play()

        assert scenario.faults == [], f"seed {seed}"
        begun += len(scenario.begun)

    assert begun > 20 * len(seeds)
