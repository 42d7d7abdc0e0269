"""Writes results as they come: whatever gathers during one write is the next one's batch."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from django.db import connection

from cluster.database.statements import (
    OUTAGES,
    RETRY_SECONDS,
    STATEMENT_SECONDS,
    LoggedFailures,
    brief_transaction,
)
from cluster.runner import spool
from cluster.runner.database_thread import DatabaseThread
from cluster.runner.reconcile import take_back
from jobs.engine.finishing import Result, finish
from jobs.engine.sql import execute
from jobs.models import State

log = logging.getLogger(__name__)

BATCH = 1000
BATCH_CHARACTERS = 4_000_000
# In a burst, starting the runs that are due comes before recording, for up to this long.
YIELD_SECONDS = 1

# A run that awaits its result needs no node. Its `finished_at` here is when it times out.
LET_GO = """
UPDATE jobs_run run
SET owner = NULL, awaits_until = result.finished_at,
    started_at = greatest(result.started_at, run.started_at),
    command = result.command, code = result.code, output = result.output
FROM json_populate_recordset(NULL::jobs_run, %s) result
WHERE run.id = result.id AND run.owner = result.owner AND run.finished_at IS NULL
RETURNING run.id
"""
# A main database that has been replaced knows none of the newer runs. It can't commit a write, so
# with one in the transaction, its "no such run" is never believed.
WRITE_SOMETHING = "SELECT pg_logical_emit_message(true, 'tickwell', '')"
SHOW_PROGRESS = """
UPDATE jobs_run run SET command = news.command, output = news.output
FROM json_populate_recordset(NULL::jobs_run, %s) news
WHERE run.id = news.id AND run.owner = news.owner AND run.finished_at IS NULL
"""


def _settle(results: Sequence[Result]) -> set[int]:
    opened = execute(LET_GO, [result for result in results if result.state == State.RUNNING])
    ended = finish([result for result in results if result.state != State.RUNNING])
    return ended | {run_id for (run_id,) in opened}


@brief_transaction()
def record(results: Sequence[Result]) -> None:
    ended = _settle(results)
    if late := [r for r in results if r.id not in ended and r.state != State.LOST]:
        taken = take_back({result.id: result.owner for result in late}, have_ended=True)
        _settle([result for result in late if result.id in taken])
        with connection.cursor() as cursor:
            cursor.execute(WRITE_SOMETHING)


@brief_transaction()
def show_progress(snapshots: Sequence[object]) -> None:
    execute(SHOW_PROGRESS, snapshots)


class Recorder:
    def __init__(self, on_written: Callable[[], None], must_yield: Callable[[], bool]) -> None:
        self.unwritten: dict[int, Result] = {}
        self._on_written, self._must_yield = on_written, must_yield
        self._line = DatabaseThread("recorder", STATEMENT_SECONDS + 1)
        self._arrived = asyncio.Event()
        self._on_disk: set[int] = set()
        self._files: list[Path] = []
        self._attempts = LoggedFailures("record results")
        for path, results in spool.kept():
            self._files.append(path)
            self._on_disk.update(result.id for result in results)
            for result in results:
                self.add(result)

    def add(self, result: Result) -> None:
        self.unwritten[result.id] = result
        self._arrived.set()

    @property
    def is_safe_to_exit(self) -> bool:
        return self.unwritten.keys() <= self._on_disk

    async def show(self, snapshots: Sequence[object]) -> bool:
        with suppress(*OUTAGES):
            await self._line.call(show_progress, snapshots)
            return True
        return False

    async def run(self) -> None:
        while await self._arrived.wait():
            deadline = time.monotonic() + YIELD_SECONDS
            while self._must_yield() and time.monotonic() < deadline:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            self._arrived.clear()
            gathered = set(self.unwritten)
            while not gathered.isdisjoint(self.unwritten):
                with self._attempts:
                    await self._write(self._next_batch())
                if self._attempts.failing:
                    await self._keep_on_disk()
                    await asyncio.sleep(RETRY_SECONDS)
            if self._on_disk.isdisjoint(self.unwritten):
                while self._files:
                    self._files.pop().unlink(missing_ok=True)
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
            await self._line.call(record, batch)
        except OUTAGES:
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
                self._files.append(await asyncio.to_thread(spool.keep, new))
            except OSError as error:
                log.warning("%s results are in memory only: %s", len(new), error)
            self._on_disk.update(result.id for result in new)
