"""Writes results as they come: whatever gathers during one write is the next one's batch.

One result never holds up another. Those that wait for a lock are set aside and tried again between
newer batches. So are those of a batch that fails, in halves, until the bad one is alone; if it
keeps failing, it is recorded without its output. Results that could not be written are also kept
on disk, in case the node ends first.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from cluster.database.statements import RETRY_SECONDS, LoggedFailures
from cluster.node.health import LoopHealth
from cluster.runner.spool import Spool
from cluster.runner.store import PartialOutput, Store, Unavailable
from jobs.engine.results import Result

log = logging.getLogger(__name__)

BATCH = 1000
BATCH_CHARACTERS = 4_000_000
# In a burst, starting the runs that are due comes before recording, for up to this long.
YIELD_SECONDS = 1
TRIES_WITH_OUTPUT = 3
LOCKED = TimeoutError("a result waits for a lock, such as an edit of its job holds")


class Aside(NamedTuple):
    retry_at: float
    batch_size: int
    error: Exception
    failures_alone: int = 0


class Recorder:
    def __init__(
        self,
        store: Store,
        spool: Spool,
        health: LoopHealth,
        on_written: Callable[[], None],
        must_yield: Callable[[], bool],
        record: Callable[[Sequence[Result]], Awaitable[set[int]]],
    ) -> None:
        self._store, self._spool, self._health = store, spool, health
        self._on_written, self._must_yield, self._record = on_written, must_yield, record
        self.unwritten = {result.id: result for result in spool.load()}
        self._aside: dict[int, Aside] = {}
        self._offered_to_disk = set(self.unwritten)
        self._arrived = asyncio.Event()
        self._showing = LoggedFailures("show the output of running jobs")
        self._spooling = LoggedFailures("keep results on disk, so they are in memory only")

    def add(self, result: Result) -> None:
        self.unwritten[result.id] = result
        self._arrived.set()

    @property
    def is_all_on_disk(self) -> bool:
        return self.unwritten.keys() <= self._spool.kept()

    @property
    def has_tried_everything(self) -> bool:
        """The database has refused for a while, and the disk has been offered every result."""
        return self._health.failing_for > 2 and self.unwritten.keys() <= self._offered_to_disk

    async def show(self, outputs: Sequence[PartialOutput]) -> bool:
        """Whether they were written."""
        with self._showing:
            await self._store.write_output(outputs)
        return not self._showing.failing

    async def run(self) -> None:
        if not self.unwritten:  # The dispatcher before this one may have ended in a failure.
            self._health.report(None)
        while True:
            await self._wait_for_work()
            try:
                fresh = [each for each in self.unwritten.values() if each.id not in self._aside]
                for batch in [*_batches(fresh), *self._next_retry()]:
                    await self._write(batch)
            except Unavailable as error:
                self._health.report(error)
                await self._keep_on_disk(list(self.unwritten))
                await asyncio.sleep(RETRY_SECONDS)
            else:
                self._health.report(next((each.error for each in self._aside.values()), None))
                await self._keep_on_disk(self._aside)
            self._offered_to_disk &= self.unwritten.keys()
            self._spool.discard_all_but(self.unwritten.keys())

    async def _wait_for_work(self) -> None:
        self._arrived.clear()
        if len(self.unwritten) == len(self._aside):
            retry_at = min((each.retry_at for each in self._aside.values()), default=None)
            with suppress(TimeoutError):
                async with asyncio.timeout(retry_at and retry_at - time.monotonic()):
                    await self._arrived.wait()
        deadline = time.monotonic() + YIELD_SECONDS
        while self._must_yield() and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    def _next_retry(self) -> Iterator[list[Result]]:
        """One batch at most, so that newer results never wait for long."""
        now = time.monotonic()
        if due := {n: each.batch_size for n, each in self._aside.items() if each.retry_at <= now}:
            size = next(iter(due.values()))
            yield next(_batches([self.unwritten[n] for n in due if due[n] == size][:size]))

    async def _write(self, batch: list[Result]) -> None:
        self._health.begin()
        try:
            locked = await self._record(batch)
        except Unavailable:
            raise
        except Exception as error:
            for result in batch:
                self._set_aside_after(error, result, len(batch))
            return
        for result in batch:
            self._aside.pop(result.id, None)
            if result.id in locked:
                self._aside[result.id] = Aside(time.monotonic() + RETRY_SECONDS, len(batch), LOCKED)
            else:
                del self.unwritten[result.id]
        self._on_written()

    def _set_aside_after(self, error: Exception, result: Result, batch_size: int) -> None:
        before = self._aside.pop(result.id, None)  # So that it goes to the back.
        if batch_size > 1:
            self._aside[result.id] = Aside(time.monotonic(), batch_size // 2, error)
            return
        failures = before.failures_alone + 1 if before else 1
        self._aside[result.id] = Aside(time.monotonic() + RETRY_SECONDS, 1, error, failures)
        if failures == TRIES_WITH_OUTPUT:
            self.unwritten[result.id] = _without_output(result, error)

    async def _keep_on_disk(self, run_ids: Iterable[int]) -> None:
        kept = self._spool.kept() if run_ids else set()
        if new := [self.unwritten[run_id] for run_id in run_ids if run_id not in kept]:
            with self._spooling:
                await self._spool.keep(new)
            self._offered_to_disk.update(result.id for result in new)


def _batches(results: Sequence[Result]) -> Iterator[list[Result]]:
    start, size = 0, 0
    for end, result in enumerate(results, 1):
        size += len(result.output or "") + len(result.outputs or "")
        if end - start == BATCH or size > BATCH_CHARACTERS or end == len(results):
            yield list(results[start:end])
            start, size = end, 0


def _without_output(result: Result, error: Exception) -> Result:
    reason = result.reason.encode("ascii", "backslashreplace").decode()
    output = f"[The database would not store this run's output: {type(error).__name__}]"
    return replace(result, reason=reason, command=None, code=None, output=output)
