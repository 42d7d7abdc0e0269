"""The runs that a node holds, and how many more it can start."""

import asyncio
import time
from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence

from cluster.models import Node
from cluster.node.shared_state import SharedState
from cluster.runner.claim_timer import ClaimTimer
from cluster.runner.claims import Claimed
from cluster.runner.execution import Execution
from cluster.runner.python_workers.pool import NoWorkerFree, WorkerPool
from cluster.runner.recorder import Recorder
from jobs.actions.base import Lane
from jobs.models import Secret

BATCH = 500
# So many calls start between two looks at the replies. Connections are then used again, and slots
# come free for the next claim while the rest are still starting.
SLICE = 50
# For about this long after runs start, for each and at most, other work would slow them.
START_SECONDS, BURST_SECONDS = 0.002, 0.2
# A claim costs more than a quick run. So a lane that is ending runs this fast waits until it has
# room for a fair batch, and the few Python workers are given what they will reach within this time.
PACE_SECONDS = 0.05
PROGRESS_SECONDS = 0.5
REMEMBERED = 100_000


class Workload:
    def __init__(
        self,
        node: Node,
        board: SharedState,
        workers: WorkerPool,
        recorder: Recorder,
        alarm: ClaimTimer,
        on_room: Callable[[str], None],
    ) -> None:
        self.running: dict[int, Execution] = {}
        self.has_dropped = False  # Some runs are this node's in the database, and will not start.
        self._node, self._workers, self._recorder = node, workers, recorder
        self._board, self._alarm, self._on_room = board, alarm, on_room
        self.performed = array("q")  # The latest runs that were carried out here.
        self._burst_until = 0.0
        self._busy = Counter[str]()
        self._endings = defaultdict[str, deque[float]](lambda: deque(maxlen=BATCH))

    @property
    def is_in_a_burst(self) -> bool:
        return time.monotonic() < self._burst_until

    def has_free_slot(self, lane: str) -> bool:
        return bool(self._busy[lane] < self._node.capacity[lane])

    def room(self, lane: str) -> int:
        """How many runs to claim now."""
        endings, since = self._endings[lane], time.monotonic() - PACE_SECONDS
        while endings and endings[0] < since:
            endings.popleft()
        pace = len(endings)
        size: int = self._node.capacity[lane] + (pace if lane == Lane.WORKER and pace > 8 else 0)
        free = size - self._busy[lane]
        fair = BATCH if lane == Lane.CALL and self.is_in_a_burst else pace
        return min(free, BATCH) if free > min(fair, size) // 2 else 0

    def take(self, runs: Sequence[Claimed], lane: str, secrets: Mapping[str, Secret]) -> None:
        self._busy[lane] += len(runs)
        by_instant = defaultdict[float, list[Execution]](list)
        for claimed in runs:
            self.running[claimed.id] = execution = Execution(claimed, lane, secrets)
            by_instant[claimed.due_at].append(execution)
        for instant, executions in by_instant.items():
            self._start_at(instant, executions)

    def _start_at(self, instant: float, executions: list[Execution]) -> None:
        loop = asyncio.get_running_loop()
        if (early := self._alarm.seconds_until(instant)) > 0:
            # The loop counts whole milliseconds, and may wake too soon.
            loop.call_later(max(early, 0.001), self._start_at, instant, executions)
        elif self._board.lease_left > 0:
            if len(executions) > 1:
                seconds = min(len(executions) * START_SECONDS, BURST_SECONDS)
                self._burst_until = max(self._burst_until, time.monotonic() + seconds)
            now = self._alarm.database_time()
            count = SLICE if executions[0].lane == Lane.CALL else len(executions)
            for execution in executions[:count]:
                execution.started_at = now
                execution.task = loop.create_task(self._carry_out(execution))
            if rest := executions[count:]:
                loop.call_soon(self._start_at, instant, rest)
        else:  # This node may have been frozen, and the runs reaped.
            self.has_dropped = True
            for execution in executions:
                self._let_go(execution)

    async def _carry_out(self, execution: Execution) -> None:
        try:
            state, reason = await execution.perform(self._workers)
            self._recorder.add(
                execution.result(self._node.pk, state, reason, self._alarm.database_time())
            )
            self._endings[execution.lane].append(time.monotonic())
            self.performed.append(execution.claimed.id)
            if len(self.performed) > REMEMBERED:
                del self.performed[: REMEMBERED // 2]
        except NoWorkerFree:
            self.has_dropped = True
        finally:
            self._let_go(execution)

    def _let_go(self, execution: Execution) -> None:
        del self.running[execution.claimed.id]
        execution.task = None  # Or the two would be left for the collector.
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
            snapshots = [execution.progress(self._node.pk) for execution in changed]
            if snapshots and await self._recorder.show(snapshots):
                for execution, size in changed.items():
                    execution.shown = size

    def __str__(self) -> str:
        count = len(self.running)
        jobs = sorted({e.attempt.job for e in self.running.values() if e.attempt})
        listed = ", ".join(jobs[:10]) + " and more" * (len(jobs) > 10)
        return f"{count} run{'s' * (count != 1)} to finish: {listed}"
