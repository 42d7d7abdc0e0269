"""The runs that a node holds, and how many more it can start.

Pacing. A claim costs more than a quick run does, so a lane that is ending runs fast is not refilled
a run at a time: it waits until it has room for half of what it gets through in `PACE_SECONDS`. A
lane of a few workers would then stand idle during each claim, so it claims that many on top of its
capacity, and they queue for a worker. In a burst of calls it waits for half of the largest claim.
Runs that are slow leave these rules without effect.

A host that hangs would fill a node, and every other host's calls would wait behind its own. So once
half of the calls are slow ones, there is spare room, only for hosts that have few calls under way.
"""

import asyncio
import logging
import math
import time
from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence

from cluster.node.shared_state import SharedState
from cluster.runner.claim_timer import ClaimTimer
from cluster.runner.execution import TIMER_AFTER, WORKFLOW, Execution
from cluster.runner.handovers import Handovers
from cluster.runner.recorder import Recorder
from cluster.runner.starter import SLICE, Starter
from cluster.runner.store import SHARED_FIELDS, Claim, Claimed, Store
from jobs.actions.attempt import NoWorkerFree, Workers
from jobs.actions.base import SPARE_SHARE, kind_of
from jobs.engine.results import Result
from jobs.engine.workflows.handover import Handed
from jobs.models import State

log = logging.getLogger(__name__)

LARGEST_CLAIM = 500
PACE_SECONDS = 0.05
OUTPUT_SECONDS = 0.5
SPARE_PARTS = 10
REMEMBERED = 100_000


class Workload:
    def __init__(
        self,
        shared: SharedState,
        capacity: Mapping[str, int],
        store: Store,
        workers: Workers,
        recorder: Recorder,
        timer: ClaimTimer,
        on_room: Callable[[str], None],
        on_drop: Callable[[], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        self.held: dict[int, Execution] = {}  # Reserved, or begun.
        self.dropped: set[int] = set()  # They never began, and may still be this node's.
        self.performed = array("q")  # The latest runs that were carried out here.
        self._shared, self._capacity, self._workers = shared, capacity, workers
        self._recorder, self._timer = recorder, timer
        self._on_room, self._on_drop = on_room, on_drop
        self.starter = Starter(
            store,
            shared,
            timer,
            self._room_to_begin,
            self._prepare,
            self._begin,
            self._drop,
            on_error,
        )
        self.handovers = Handovers(
            store, shared, self._free_lanes, self._begin_handed, self._drop_handed
        )
        self._burst_until = 0.0
        self._freed: set[str] = set()  # Lanes in which runs have ended in this turn of the loop.
        self._begun = Counter[str]()
        self._slow = Counter[str]()
        self._busy = Counter[str]()
        self._endings = defaultdict[str, deque[float]](lambda: deque(maxlen=LARGEST_CLAIM))

    @property
    def is_in_a_burst(self) -> bool:
        return time.monotonic() < self._burst_until

    def is_below_capacity(self, lane: str) -> bool:
        return self._busy[lane] < self._capacity[lane]

    def room(self, lane: str) -> int:
        """How many runs to claim now."""
        endings, since = self._endings[lane], time.monotonic() - PACE_SECONDS
        while endings and endings[0] < since:
            endings.popleft()
        pace = len(endings)
        size = self._capacity[lane]
        if kind_of(lane).queues_runs and pace > size > 0:
            size += pace
        free = size - self._busy[lane]
        worthwhile = LARGEST_CLAIM if kind_of(lane).is_bulk and self.is_in_a_burst else pace
        return min(free, LARGEST_CLAIM) if free > min(worthwhile, size) // 2 else 0

    def spare_room(self, lane: str) -> int:
        """How many runs to claim now for hosts that have fewer than that under way."""
        capacity = self._capacity[lane]
        if not kind_of(lane).is_bulk or self._slow[lane] < capacity / 2:
            return 0
        spare = math.ceil(capacity * SPARE_SHARE)
        # In several parts, or a second host that hangs could take all of it with one claim.
        part = math.ceil(spare / SPARE_PARTS)
        return part if self._busy[lane] + part <= capacity + spare else 0

    def take(self, claim: Claim, lane: str) -> None:
        # One that is still held was put back and claimed again. Its old reservation can't be
        # marked, so it will be dropped and released, and then claimed as if for the first time.
        new = {r.id: Execution(r, lane, claim) for r in claim.runs if r.id not in self.held}
        self.held |= new
        self.dropped -= new.keys()
        self._busy[lane] += len(new)
        self.starter.add(list(new.values()), lane)

    def _free_lanes(self) -> list[str]:
        """Where there is a backlog, a workflow's next step takes its turn with the rest."""
        behind = {queue.lane for queue in self._timer.backlogs}
        return [
            lane for lane in self._capacity if self.is_below_capacity(lane) and lane not in behind
        ]

    def _begin_handed(self, runs: Sequence[Handed]) -> None:
        for run in runs:
            same = {name: getattr(run, name) for name in SHARED_FIELDS}
            claim = run.claim or Claim([Claimed(**same, due_at=0, reservation=0)], {})
            self.held[run.id] = execution = Execution(claim.runs[0], run.lane, claim)
            self._busy[run.lane] += 1
            self._begin([execution])

    def _drop_handed(self, runs: Sequence[Handed]) -> None:
        self.dropped.update(run.id for run in runs if run.id not in self.held)  # Not if taken anew.
        self._on_drop()

    def end(self, run_id: int, state: State, reason: str) -> None:
        """Record the end of a run that this node owns and does not hold."""
        now = self._timer.database_time()
        self._recorder.add(Result(run_id, self._shared.node_id, state, now, reason))

    def _room_to_begin(self, lane: str) -> int:
        """A run that queues for a worker is marked already, so only two slices of them may."""
        if not kind_of(lane).queues_runs:
            return SLICE
        return self._capacity[lane] + 2 * SLICE - self._begun[lane]

    def _prepare(self, executions: Sequence[Execution]) -> None:
        for execution in executions:
            execution.prepare(self._workers)

    def _begin(self, executions: Sequence[Execution]) -> None:
        # Recording would slow the runs that are starting, for longer the more of them there are.
        calm_at = time.monotonic() + PACE_SECONDS * (len(executions) - 1) / SLICE
        self._burst_until = max(self._burst_until, calm_at)
        loop, now = asyncio.get_running_loop(), self._timer.database_time()
        for execution in executions:
            self._begun[execution.lane] += 1
            execution.started_at = now
            execution.task = loop.create_task(self._carry_out(execution))
        # Counted from after the tasks' first steps, however late the loop gets to those.
        run_ids = [execution.claimed.id for execution in executions]
        loop.call_soon(loop.call_later, TIMER_AFTER, self._set_timers, run_ids)

    def _set_timers(self, run_ids: Sequence[int]) -> None:
        for execution in filter(None, map(self.held.get, run_ids)):
            execution.set_timer()

    async def _carry_out(self, execution: Execution) -> None:
        run_id, lane = execution.claimed.id, execution.lane
        try:
            state, reason = await execution.perform(self._workers)
            now = self._timer.database_time()
            self._recorder.add(execution.result(self._shared.node_id, state, reason, now))
        except NoWorkerFree:  # The only proof that an action did nothing.
            self.dropped.add(run_id)
            self.starter.drop_due(lane)
            self._on_drop()
        except Exception as error:
            reason = f"its node could not work out its result: {type(error).__name__}"
            log.error("run %s is lost: %s", run_id, reason)
            self.end(run_id, State.LOST, reason)
        finally:
            if run_id not in self.dropped and lane != WORKFLOW:
                self._endings[lane].append(time.monotonic())
                self.performed.append(run_id)
            self._begun[lane] -= 1
            self._forget(execution)

    def _drop(self, executions: Sequence[Execution]) -> None:
        for execution in executions:
            self.dropped.add(execution.claimed.id)
            self._forget(execution)
        if executions:
            self._on_drop()

    def _forget(self, execution: Execution) -> None:
        del self.held[execution.claimed.id]
        execution.task = None  # The two refer to each other, which only the collector would free.
        self._busy[execution.lane] -= 1
        if not self._freed:
            asyncio.get_running_loop().call_soon(self._offer_room)
        self._freed.add(execution.lane)

    def _offer_room(self) -> None:
        freed, self._freed = self._freed, set()
        for lane in freed:
            self._on_room(lane)
            if kind_of(lane).queues_runs:
                self.starter.woken.set()
        if len(self.performed) > REMEMBERED:
            del self.performed[: REMEMBERED // 2]

    async def write_output(self) -> None:
        seen: set[int] = set()
        while True:
            await asyncio.sleep(OUTPUT_SECONDS)
            # A run that ends within one round is not worth a write of its own.
            lasting = [self.held[run_id] for run_id in seen & self.held.keys()]
            seen, self._slow = set(self.held), Counter(each.lane for each in lasting)
            changed = {e: e.output_size for e in lasting if e.attempt and e.output_size != e.shown}
            outputs = [execution.partial_output() for execution in changed]
            if outputs and await self._recorder.show(outputs):
                for execution, size in changed.items():
                    execution.shown = size

    def __str__(self) -> str:
        count = len(self.held)
        jobs = sorted({e.attempt.job for e in self.held.values() if e.attempt})
        listed = ", ".join(jobs[:10]) + " and more" * (len(jobs) > 10)
        return f"{count} run{'s' * (count != 1)} to finish: {listed}"
