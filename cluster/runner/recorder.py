"""Writes results as they come: whatever gathers during one write is the next one's batch."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence

from cluster.database.statements import RETRY_SECONDS, LoggedFailures
from cluster.node.health import Progress
from cluster.runner.spool import Spool
from cluster.runner.store import PartialOutput, Store, Unavailable
from jobs.engine.finishing import Result

log = logging.getLogger(__name__)

BATCH = 1000
BATCH_CHARACTERS = 4_000_000
# In a burst, starting the runs that are due comes before recording, for up to this long.
YIELD_SECONDS = 1


class Recorder:
    def __init__(
        self,
        store: Store,
        spool: Spool,
        progress: Progress,
        on_written: Callable[[], None],
        must_yield: Callable[[], bool],
    ) -> None:
        self._store, self._spool, self._progress = store, spool, progress
        self._on_written, self._must_yield = on_written, must_yield
        self.unwritten: dict[int, Result] = {}
        self._arrived = asyncio.Event()
        self._showing = LoggedFailures("show the output of running jobs")
        for result in spool.load():
            self.add(result)
        self._on_disk = set(self.unwritten)

    def add(self, result: Result) -> None:
        self.unwritten[result.id] = result
        self._arrived.set()

    @property
    def is_safe_to_exit(self) -> bool:
        return self.unwritten.keys() <= self._on_disk

    async def show(self, outputs: Sequence[PartialOutput]) -> bool:
        """Whether they were written."""
        with self._showing:
            await self._store.progress(outputs)
        return not self._showing.failing

    async def run(self) -> None:
        while await self._arrived.wait():
            deadline = time.monotonic() + YIELD_SECONDS
            while self._must_yield() and time.monotonic() < deadline:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            self._arrived.clear()
            gathered = set(self.unwritten)
            while not gathered.isdisjoint(self.unwritten):
                with self._progress:
                    await self._write(self._next_batch())
                if self._progress.failing:
                    await self._keep_on_disk()
                    await asyncio.sleep(RETRY_SECONDS)
            if self._on_disk.isdisjoint(self.unwritten):
                self._spool.clear()
                self._on_disk.clear()

    def _next_batch(self) -> list[Result]:
        batch, size = [], 0
        for result in self.unwritten.values():
            batch.append(result)
            size += len(result.output or "")
            if len(batch) == BATCH or size > BATCH_CHARACTERS:
                break
        return batch

    async def _write(self, batch: list[Result]) -> None:
        try:
            await self._store.record(batch)
        except Unavailable:
            raise
        except Exception:
            # One result that can't be recorded goes to the back, and holds up no other.
            if len(batch) == 1:
                self.unwritten[batch[0].id] = self.unwritten.pop(batch[0].id)
                raise
            await self._write(batch[: len(batch) // 2])
            return
        for result in batch:
            del self.unwritten[result.id]
        self._on_written()

    async def _keep_on_disk(self) -> None:
        if new := [result for result in self.unwritten.values() if result.id not in self._on_disk]:
            try:
                await self._spool.keep(new)
            except OSError as error:
                log.warning("%s results are in memory only: %s", len(new), error)
            self._on_disk.update(result.id for result in new)
