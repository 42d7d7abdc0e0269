"""Every 30 s, one node has an app's worker send what is left in the project's outbox.

The turn is a time and a node on the app's row. The node that last had it may take it again a little
before any other, so it stays there, and only one worker in the cluster is kept warm. A node whose
sweep failed waits longer than any other, so that one where it works takes over.
"""

import asyncio
import logging
import time
from typing import Any

from cluster.database.statements import LoggedFailures
from cluster.runner.python_workers.app_pool import AppPool, Setup, own_request
from cluster.runner.store import AppStore
from jobs.actions.attempt import Failure, NoWorkerFree, WorkerDied
from jobs.specs.credentials import hidden

log = logging.getLogger(__name__)

SWEEP_SECONDS = 30
ASK_SECONDS = 1  # How often a node asks for the turn, once it may be near.
HANDOVER_SECONDS = 2 * ASK_SECONDS
LONGEST_SWEEP = 300
LOOK_SECONDS = 3600  # For an app that had no outbox, and has started no worker since.


class Sweeper:
    def __init__(self, pool: AppPool, store: AppStore) -> None:
        self.pool, self._store, self._app = pool, store, pool.setup.spec.name
        self.fault = ""
        self._has_client = self._has_failed = False
        self._looked_in: Setup | None = None
        self._looked_at = self._ask_at = self._turn_ends = 0.0
        self._task = asyncio.create_task(self._run())

    @property
    def has_the_turn(self) -> bool:
        return bool(self.pool.has_outbox) and time.monotonic() < self._turn_ends

    def stop(self) -> None:
        self._task.cancel()

    async def _run(self) -> None:
        failures = LoggedFailures(f"take turns at the outbox of {self._app}")
        while True:
            with failures:
                if not await self._may_have_an_outbox():
                    self.fault = ""
                elif time.monotonic() >= self._ask_at:
                    await self._take_turn()
            await asyncio.sleep(ASK_SECONDS)

    async def _may_have_an_outbox(self) -> bool:
        pool = self.pool
        if pool.has_outbox or not pool.setup.spec.has_django:
            return bool(pool.has_outbox)
        if pool.setup is not self._looked_in or time.monotonic() > self._looked_at + LOOK_SECONDS:
            self._looked_in, self._looked_at, self._ask_at = pool.setup, time.monotonic(), 0
            self._has_client, pool.has_outbox = await pool.has_client(), pool.has_outbox or None
        return self._has_client and pool.has_outbox is not False

    async def _take_turn(self) -> None:
        others = SWEEP_SECONDS + HANDOVER_SECONDS
        waits = [others + HANDOVER_SECONDS] * 2 if self._has_failed else [SWEEP_SECONDS, others]
        wait = await self._store.take_sweep(self._app, *waits)
        self._ask_at = time.monotonic() + (wait or SWEEP_SECONDS) - ASK_SECONDS / 2
        if not wait:
            self._turn_ends = time.monotonic() + 2 * SWEEP_SECONDS
            self._has_failed = not await self._sweep()
        elif wait > SWEEP_SECONDS / 2:  # Another node has just swept.
            self.fault, self._has_failed = "", False

    async def _sweep(self) -> bool:
        attempt = self.pool.own_attempt()
        attempt.answer = self._schedule
        try:
            async with asyncio.timeout(LONGEST_SWEEP):
                reason = await self.pool.call(own_request("sweep"), attempt)
        except (NoWorkerFree, Failure):  # If it could not start, the pool reports that.
            return False
        except WorkerDied:
            reason = "its worker died"
        except TimeoutError:
            reason = f"it took longer than {LONGEST_SWEEP} s"
        fault = f"can't sweep its outbox: {hidden(attempt.output.masked(reason))}" if reason else ""
        if fault and fault != self.fault:
            log.warning("%s %s", attempt.job, fault)
        if not fault and attempt.outputs:
            self.pool.has_outbox = bool(attempt.outputs["has_outbox"])
        self.fault = fault
        return not fault

    async def _schedule(self, message: dict[str, Any]) -> dict[str, Any]:
        try:
            return {"refusals": await self._store.schedule(self._app, message["tasks"])}
        except Exception as error:
            return {"error": str(error).partition("\n")[0] or type(error).__name__}
