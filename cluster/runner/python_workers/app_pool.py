"""One app's workers on one node. They start when runs wait for one, and end when idle.

A run that waits here is marked as started, so its node's death would lose it. A start takes long,
so the runs are given back meanwhile, and the lane has room only for the workers that are up.

Runs do wait for a start after one has failed, or its worker has ended unused: given back, they
would go round for ever. Such a run takes whichever worker is free first, and if it is cancelled or
times out, the start goes on for the next. It fails with the start's traceback only if the app has
no other worker here that could take it.
"""

import asyncio
import logging
import math
import socket
import time
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, NamedTuple

from cluster.runner.python_workers.batch import Waiter
from cluster.runner.python_workers.pool import WorkerPool
from cluster.runner.python_workers.spawning import Launch, ask_for_worker
from cluster.runner.python_workers.worker import Worker
from jobs.actions.attempt import Attempt, Failure, WorkerDied
from jobs.actions.output import Output
from jobs.actions.outputs import LARGEST_OUTPUTS
from jobs.exceptions import Refusal
from jobs.schedules import spell_duration
from jobs.specs.app import START_TIMEOUT, AppSpec
from jobs.specs.credentials import hidden

log = logging.getLogger(__name__)

REST_SECONDS = 5  # Before another try at a worker that would not start beside others.


class Setup(NamedTuple):
    """When any of this changes, the workers are replaced."""

    spec: AppSpec
    secrets: dict[str, str]
    reloads: int


class StartFailed(Exception):
    def __init__(self, reason: str, start: Attempt) -> None:
        self.reason, self.start = reason, start


class AppPool(WorkerPool):
    def __init__(
        self, setup: Setup, sentinel: socket.socket, on_change: Callable[[], None]
    ) -> None:
        super().__init__()
        self.setup, self._sentinel = setup, sentinel
        self.fault = ""  # Why its latest start failed.
        self.has_outbox: bool | None = None  # As its latest worker said.
        self._setups: dict[Worker, Setup] = {}  # Of each that is busy or idle.
        self._starting = 0  # With the present setup: no run waits for one with an earlier.
        self._failed_at, self._on_change = 0.0, on_change
        self._unused = set[Worker]()
        self._lost_an_unused_worker = False
        self._background: set[asyncio.Task[None]] = set()

    @property
    def capacity(self) -> int:
        most = self.setup.spec.workers
        return min(most, len(self._setups)) if self._starting and not self._is_troubled else most

    @property
    def _is_troubled(self) -> bool:
        return bool(self.fault) or self._lost_an_unused_worker

    def follow(self, setup: Setup) -> None:
        if setup != self.setup:
            self.setup, self.fault, self.has_outbox, self._starting = setup, "", None, 0
            self.end_idle(0)
            self._on_shortage()

    def close(self) -> None:
        """Each worker ends after its current run, and no more start."""
        self.follow(self.setup._replace(spec=self.setup.spec.model_copy(update={"workers": 0})))

    def end_idle(self, seconds: float, keeps_one: bool = False) -> None:
        since = time.monotonic() - seconds
        while len(self._idle) > keeps_one and self._idle[0].idle_since <= since:
            self._discard(self._idle.popleft())

    def own_attempt(self) -> Attempt:
        """For work that is no run."""
        output = Output(self.setup.secrets.values())
        return Attempt(0, "", 1, f"the app {self.setup.spec.name}", "", {}, {}, self, output)

    async def call(self, request: dict[str, Any], attempt: Attempt) -> str | None:
        try:
            return await super().call(request, attempt)
        except StartFailed as failed:
            _mask_too(attempt, failed.start.output.secrets)
            attempt.output.write(failed.start.output.text().encode())
            attempt.outputs = failed.start.outputs if request["keeps_result"] else None
            raise Failure(f"{failed.start.job} could not start: {failed.reason}") from None

    async def has_client(self) -> bool:
        """Whether it could have an outbox. This runs none of the project's code."""
        try:
            worker, facts = await self._new_worker("look")
        except StartFailed:
            return False
        self._discard(worker)
        return bool(facts["has_client"])

    async def _ask(self, worker: Worker, waiter: Waiter) -> str | None:
        if worker not in self._unused:
            return await super()._ask(worker, waiter)
        self._unused.remove(worker)
        try:
            reason = await super()._ask(worker, waiter)
        except ConnectionError:
            self._lost_an_unused_worker = True
            raise
        self._lost_an_unused_worker = False
        return reason

    def _introduce(self, worker: Worker, attempt: Attempt) -> None:
        """A secret may have changed while the run waited, so those of this worker are masked."""
        if secrets := self._setups[worker].secrets:
            _mask_too(attempt, secrets.values())

    def _keep(self, worker: Worker) -> None:
        worker.idle_since = time.monotonic()
        self._idle.append(worker)  # It is used next, so that the rest can reach their end.

    def _add_idle(self, worker: Worker, seconds_a_run: float = math.inf) -> None:
        if self._setups[worker] is self.setup:
            super()._add_idle(worker, seconds_a_run)
        else:
            self._discard(worker)

    def _discard(self, worker: Worker) -> None:
        self._setups.pop(worker, None)
        self._unused.discard(worker)
        self._in_background(self._end(worker))
        self._on_shortage()

    async def _end(self, worker: Worker) -> None:
        try:
            await worker.end(self.own_attempt())  # With what the project started as it was set up.
        finally:
            worker.close()

    def _may_wait_for_long(self, waiter: Waiter) -> bool:
        """A sweep is no run, and loses nothing."""
        return bool(self._starting and (self._is_troubled or waiter.attempt.answer))

    @property
    def _has_a_worker(self) -> bool:
        """One that will take another run."""
        return any(setup is self.setup for setup in self._setups.values())

    def _on_shortage(self) -> None:
        """An app that fails gets one start at a time, so that it takes little from other jobs."""
        if (room := self.setup.spec.workers - len(self._setups)) <= 0:
            return
        if self.fault and self._has_a_worker and time.monotonic() < self._failed_at + REST_SECONDS:
            return
        while self._starting < min(len(self._waiters), room, 1 if self.fault else room):
            self._starting += 1
            self._in_background(self._start(self.setup))

    async def _start(self, setup: Setup) -> None:
        self._on_change()
        if not self._setups:
            self._give_up_on(time.monotonic())
        try:
            worker, facts = await self._new_worker("start")
        except StartFailed as failed:
            if setup is self.setup:
                self._starting -= 1
                self._fail(failed)
        else:
            if setup is self.setup:
                self._starting -= 1
                self.fault, self.has_outbox = "", facts["has_outbox"]
            self._setups[worker] = setup
            self._unused.add(worker)
            self._add_idle(worker)
        self._on_shortage()
        self._on_change()

    def _fail(self, failed: StartFailed) -> None:
        fault = f"could not start: {hidden(failed.start.output.masked(failed.reason))}"
        if fault != self.fault:
            log.warning("%s %s", failed.start.job, fault)
        self.fault, self._failed_at = fault, time.monotonic()
        while self._waiters and not (self._has_a_worker or self._starting):
            if not (served := self._waiters.popleft().served).done():
                served.set_exception(failed)

    async def _new_worker(self, kind: str) -> tuple[Worker, dict[str, Any]]:
        spec, attempt, worker = self.setup.spec, self.own_attempt(), None
        try:
            async with asyncio.timeout(START_TIMEOUT.total_seconds()):
                launch = Launch(spec.name, *spec.paths, spec.environment(self.setup.secrets))
                worker = await ask_for_worker(self._sentinel, launch)
                reason = await worker.ask(own_request(kind), attempt)
        except TimeoutError:
            reason = f"it took longer than {spell_duration(START_TIMEOUT)}"
        except (WorkerDied, ConnectionError):
            reason = attempt.output.text().strip().rpartition("\n")[2] or "its process ended"
        except (OSError, Refusal) as error:
            reason = str(error)
        if worker and attempt.outputs and not reason:
            return worker, attempt.outputs
        if worker:
            self._in_background(self._end(worker))
        raise StartFailed(reason or "its process ended", attempt)

    def _in_background(self, work: Coroutine[None, None, None]) -> None:
        self._background.add(task := asyncio.create_task(work))  # The loop holds it only weakly.
        task.add_done_callback(self._background.discard)


def _mask_too(attempt: Attempt, secrets: Iterable[str]) -> None:
    if more := set(secrets).difference(attempt.output.secrets):
        attempt.output = Output([*attempt.output.secrets, *more])


def own_request(kind: str) -> dict[str, Any]:
    return {
        "kind": kind,
        "env": {},
        "keeps_result": False,
        "keeps_error": True,
        "needs_outputs": False,
        "largest_outputs": LARGEST_OUTPUTS,
    }
