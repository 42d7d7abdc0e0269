"""Begins reserved runs at their instant, a slice at a time, each after its mark is committed.

A node that dies loses only the runs that it has marked (`jobs/engine/reservations.py`), so a mark
is made as late as can be: just before the instant, and in a burst while the slice before it begins.
A run begins only if the store's reply names it. After a refusal, an error or a lost reply it is
dropped instead, to be given back and claimed afresh.

So is a run that has missed the start which its pool's rate gave it. Begun late, it would crowd the
runs that other nodes are beginning on time, and together they would pass the rate. One that is
only a little late begins, and the store is told, so that the next start does not follow too soon.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import groupby
from operator import attrgetter

from cluster.database.statements import RETRY_SECONDS
from cluster.node.shared_state import Phase, SharedState
from cluster.runner.claim_timer import (
    CLAIM_AHEAD,
    MARK_AHEAD,
    RATE_AHEAD,
    UNNOTED_LATENESS,
    ClaimTimer,
)
from cluster.runner.execution import Execution
from cluster.runner.store import Store
from jobs.specs.pool import slack_of

# A node that dies in a burst loses up to two slices that it had not called yet.
SLICE = 48

Handler = Callable[[Sequence[Execution]], None]
due_at = attrgetter("claimed.due_at")
timing = attrgetter("claimed.due_at", "claimed.spacing")


class Starter:
    def __init__(
        self,
        store: Store,
        shared: SharedState,
        timer: ClaimTimer,
        room_to_begin: Callable[[str], int],
        prepare: Handler,
        begin: Handler,
        drop: Handler,
        on_error: Callable[[Exception], None],
    ) -> None:
        self._store, self._shared, self._timer = store, shared, timer
        self._room_to_begin, self._begin, self._drop = room_to_begin, begin, drop
        self._prepare = prepare
        self._unprepared = deque[Execution]()
        self._due = defaultdict[str, deque[Execution]](deque)  # By lane.
        self._on_error, self._failures_in_a_row = on_error, 0
        self._mark_seconds = deque[float](maxlen=8)
        self.woken = asyncio.Event()

    def add(self, executions: Sequence[Execution], lane: str) -> None:
        def fall_due(together: list[Execution]) -> None:
            self._due[lane].extend(together)
            self.woken.set()

        for instant, together in groupby(sorted(executions, key=due_at), due_at):
            if (early := self._timer.seconds_until(instant) - MARK_AHEAD) > 0:
                asyncio.get_running_loop().call_later(early, fall_due, ahead := list(together))
                self._prepare_soon(ahead)
            else:
                fall_due(list(together))

    def _prepare_soon(self, executions: Sequence[Execution]) -> None:
        if not self._unprepared:
            asyncio.get_running_loop().call_soon(self._prepare_a_slice)
        self._unprepared += executions

    def _prepare_a_slice(self) -> None:
        """The loop gets a turn after each, so that no run which is due waits for long."""
        waiting = self._unprepared
        self._prepare([waiting.popleft() for _ in range(min(SLICE, len(waiting)))])
        if waiting:
            asyncio.get_running_loop().call_soon(self._prepare_a_slice)

    def drop_due(self, lane: str) -> None:
        self._drop(self._due.pop(lane, ()))

    async def run(self) -> None:
        while await self.woken.wait():
            self.woken.clear()
            while executions := self._next_slice():
                await self._start(executions)

    def _next_slice(self) -> list[Execution]:
        """The lanes share it, so that a burst in one delays no other."""
        waiting = {lane: due for lane, due in self._due.items() if due}
        executions: list[Execution] = []
        for lane, due in waiting.items():
            count = min(len(due), SLICE // len(waiting))
            if self._room_to_begin(lane) >= count:
                executions += [due.popleft() for _ in range(count)]
        return executions

    async def _start(self, executions: list[Execution]) -> None:
        # The lease as it is now: one that ended and was renewed since may have cost the runs.
        lease_ends, sent_at = self._shared.lease_ends, time.monotonic()
        marked: set[int] = set()
        if sent_at < lease_ends and self._shared.phase < Phase.ABORTING:
            try:
                marked = await self._store.start([each.claimed for each in executions])
            except Exception as error:
                await self._give_up(executions, error)
                return
            self._failures_in_a_row = 0
            self._mark_seconds.append(time.monotonic() - sent_at)
        self._drop([each for each in executions if each.claimed.id not in marked])
        executions = sorted((each for each in executions if each.claimed.id in marked), key=due_at)
        late: dict[int, float] = {}  # When they began.
        for (instant, spacing), group in groupby(executions, timing):
            together, is_due = [*group], await self._wait_for(instant)
            lateness = self._lateness(instant) if spacing else 0
            if not is_due or lateness > slack_of(spacing or 0) or time.monotonic() >= lease_ends:
                self._drop(together)
                continue
            self._begin(together)
            # At a higher rate the next turns have been given out already.
            if lateness > UNNOTED_LATENESS and spacing > RATE_AHEAD:
                late[together[0].claimed.id] = instant + lateness
        try:
            for run_id, began in late.items():
                await self._store.note_late_start(run_id, began)
        except Exception as error:
            self._on_error(error)

    def _lateness(self, start: float) -> float:
        """Less that of a slow link, on which every run is late alike, which crowds nothing."""
        return -self._timer.seconds_until(start) - 3 * min(self._mark_seconds)

    async def _give_up(self, executions: list[Execution], error: Exception) -> None:
        self._on_error(error)
        self._drop(executions)
        for lane in list(self._due):
            self.drop_due(lane)
        self._failures_in_a_row += 1
        if self._failures_in_a_row > 1:  # A single one is most often a stale connection.
            await asyncio.sleep(RETRY_SECONDS)

    async def _wait_for(self, instant: float) -> bool:
        """False if it is still far off, which means that the database's clock was set back."""
        while 0 < (early := self._timer.seconds_until(instant)) < CLAIM_AHEAD:  # noqa: ASYNC110
            await asyncio.sleep(max(early, 0.001))  # The loop counts whole milliseconds.
        return early <= 0
