"""The runs that a node holds, and how many more it can start.

Pacing. A claim costs more than a quick run does, so a lane that is ending runs fast is not refilled
a run at a time: it waits until it has room for half of what it gets through in `PACE_SECONDS`. A
lane of a few workers would then stand idle during each claim, so it claims that many on top of its
capacity, and they queue for a worker. Runs that are slow leave both rules without effect.
"""

import asyncio
import time
from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping

from cluster.node.shared_state import SharedState
from cluster.runner.claim_timer import ClaimTimer
from cluster.runner.execution import Execution
from cluster.runner.recorder import Recorder
from cluster.runner.store import Claim
from jobs.actions.attempt import NoWorkerFree, Workers
from jobs.actions.base import Lane
from jobs.engine.finishing import Result
from jobs.models import State

LARGEST_CLAIM = 500
PACE_SECONDS = 0.05
# So many runs of a bulk lane start between two turns of the event loop. It then reads replies,
# which frees connections for the next slice and capacity for the next claim.
SLICE = 50
# For about this long after runs start, for each and at most, recording would slow them.
START_SECONDS, BURST_SECONDS = 0.002, 0.2
PROGRESS_SECONDS = 0.5
REMEMBERED = 100_000


class Workload:
    def __init__(
        self,
        shared: SharedState,
        capacity: Mapping[str, int],
        workers: Workers,
        recorder: Recorder,
        timer: ClaimTimer,
        on_room: Callable[[str], None],
    ) -> None:
        self.running: dict[int, Execution] = {}
        self.has_dropped = False  # Some runs are this node's in the database, and will not start.
        self.performed = array("q")  # The latest runs that were carried out here.
        self._shared, self._capacity, self._workers = shared, capacity, workers
        self._recorder, self._timer, self._on_room = recorder, timer, on_room
        self._burst_until = 0.0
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
        size = self._capacity[lane] + (pace if Lane(lane).queues_runs and pace > 8 else 0)
        free = size - self._busy[lane]
        fair = LARGEST_CLAIM if Lane(lane).is_bulk and self.is_in_a_burst else pace
        return min(free, LARGEST_CLAIM) if free > min(fair, size) // 2 else 0

    def take(self, claim: Claim, lane: str) -> None:
        self._busy[lane] += len(claim.runs)
        by_instant = defaultdict[float, list[Execution]](list)
        for claimed in claim.runs:
            self.running[claimed.id] = execution = Execution(claimed, lane, claim.secrets)
            by_instant[claimed.due_at].append(execution)
        for instant, executions in by_instant.items():
            self._start_at(instant, executions)

    def end(self, run_id: int, state: State, reason: str) -> None:
        """Record the end of a run that this node owns and does not hold."""
        now = self._timer.database_time()
        self._recorder.add(Result(run_id, self._shared.node_id, state, now, reason))

    def _start_at(self, instant: float, executions: list[Execution]) -> None:
        loop = asyncio.get_running_loop()
        if (early := self._timer.seconds_until(instant)) > 0:
            # The loop counts whole milliseconds, and may wake too soon.
            loop.call_later(max(early, 0.001), self._start_at, instant, executions)
        elif self._shared.lease_left > 0:
            if len(executions) > 1:
                seconds = min(len(executions) * START_SECONDS, BURST_SECONDS)
                self._burst_until = max(self._burst_until, time.monotonic() + seconds)
            now = self._timer.database_time()
            count = SLICE if Lane(executions[0].lane).is_bulk else len(executions)
            for execution in executions[:count]:
                execution.started_at = now
                execution.task = loop.create_task(self._carry_out(execution))
            if rest := executions[count:]:
                loop.call_soon(self._start_at, instant, rest)
        else:  # This node may have been frozen, and the runs reaped.
            self.has_dropped = True
            for execution in executions:
                self._forget(execution)

    async def _carry_out(self, execution: Execution) -> None:
        try:
            state, reason = await execution.perform(self._workers)
            self._recorder.add(
                execution.result(self._shared.node_id, state, reason, self._timer.database_time())
            )
            self._endings[execution.lane].append(time.monotonic())
            self.performed.append(execution.claimed.id)
            if len(self.performed) > REMEMBERED:
                del self.performed[: REMEMBERED // 2]
        except NoWorkerFree:
            self.has_dropped = True
        finally:
            self._forget(execution)

    def _forget(self, execution: Execution) -> None:
        del self.running[execution.claimed.id]
        execution.task = None  # The two refer to each other, which only the collector would free.
        self._busy[execution.lane] -= 1
        self._on_room(execution.lane)

    async def show_progress(self) -> None:
        seen: set[int] = set()
        while True:
            await asyncio.sleep(PROGRESS_SECONDS)
            # A run that ends within one round is not worth a write of its own.
            lasting = [self.running[run_id] for run_id in seen & self.running.keys()]
            seen = set(self.running)
            changed = {e: e.output_size for e in lasting if e.output_size != e.shown}
            outputs = [execution.partial_output() for execution in changed]
            if outputs and await self._recorder.show(outputs):
                for execution, size in changed.items():
                    execution.shown = size

    def __str__(self) -> str:
        count = len(self.running)
        jobs = sorted({e.attempt.job for e in self.running.values() if e.attempt})
        listed = ", ".join(jobs[:10]) + " and more" * (len(jobs) > 10)
        return f"{count} run{'s' * (count != 1)} to finish: {listed}"
