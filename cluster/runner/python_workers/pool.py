"""Shares Python workers among runs."""

import asyncio
import math
import os
import socket
import time
from collections import deque
from itertools import islice, takewhile
from typing import Any

from pydantic_core import PydanticSerializationError

from cluster.runner.python_workers.batch import BATCH_SECONDS, Batch, Waiter
from cluster.runner.python_workers.worker import Stale, Worker, read_reply
from jobs.actions.attempt import Attempt, Failure, NoWorkerFree

LONGEST_WAIT = 0.25
MOST_NEW_WORKERS = 4  # For one run.
LARGEST_BATCH = 48


class WorkerPool:
    """Gives runs a worker each in the order in which they asked, or quick ones a batch."""

    def __init__(self) -> None:
        self._idle, self._waiters = deque[Worker](), deque[Waiter]()
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None

    async def call(self, request: dict[str, Any], attempt: Attempt) -> str | None:
        asked_at, accepts_changes, new_ones_gone = time.monotonic(), False, 0
        while True:
            waiter = Waiter(request, attempt, time.monotonic(), self._loop.create_future())
            try:
                await self._wait_for_a_worker(waiter)
            except BaseException:
                await self._withdraw(waiter)
                raise
            if not (worker := waiter.worker):
                assert waiter.reply
                return read_reply(waiter.reply, attempt)[0]
            is_new = worker.born_at > asked_at
            if is_new and accepts_changes:
                waiter.request = request | {"trusts_code": True}
            try:
                return await self._ask(worker, waiter)
            except ConnectionError as error:  # The function was not called, so another worker may.
                # A project that writes a module as it starts would never have a worker that is
                # up to date. So the second that is newer than this run is taken as it is.
                accepts_changes |= is_new and isinstance(error, Stale)
                if (new_ones_gone := new_ones_gone + is_new) > MOST_NEW_WORKERS:
                    raise Failure("each new worker ended before it could take the run") from None

    async def _ask(self, worker: Worker, waiter: Waiter) -> str | None:
        batch, began = waiter.batch, time.monotonic()
        if not batch:
            self._introduce(worker, waiter.attempt)
        try:
            asked = batch.last_reply() if batch else None
            reason = await worker.ask(waiter.request, waiter.attempt, asked)
        except BaseException:
            self._discard(worker)
            raise
        if worker.is_exiting:
            self._discard(worker)
        else:
            seconds = batch.seconds_a_run() if batch else time.monotonic() - began
            self._add_idle(worker, seconds)
        return reason

    def _wait_for_a_worker(self, waiter: Waiter) -> asyncio.Future[None]:
        if self._idle:
            waiter.worker = self._idle.pop()  # The one that ran last is the quickest to wake.
            waiter.wake()
        else:
            self._waiters.append(waiter)
            self._watch_waiters()
        return waiter.served

    async def _withdraw(self, waiter: Waiter) -> None:
        if waiter.batch:  # Only then is it known whether the run is the one under way.
            await waiter.batch.has_ended.wait()
        if waiter.worker and waiter.batch:
            try:
                await waiter.worker.end(waiter.attempt)
            finally:
                self._discard(waiter.worker)
        elif waiter.worker:  # It got one just then.
            self._add_idle(waiter.worker)
        elif waiter in self._waiters:
            self._waiters.remove(waiter)

    def _add_idle(self, worker: Worker, seconds_a_run: float = math.inf) -> None:
        waiters = self._waiters
        while waiters and waiters[0].served.done():
            waiters.popleft()
        # A batch is sized to fill half of its time, as its runs may be slower than the last ones.
        # It takes at most half of the waiting runs, so that other workers get a share.
        fits = int(BATCH_SECONDS / 2 / max(seconds_a_run, 1e-6))
        if not waiters:
            self._keep(worker)
        elif not self._send_batch(worker, min(fits, len(waiters) // 2, LARGEST_BATCH)):
            waiter = waiters.popleft()
            waiter.worker = worker
            waiter.wake()

    def _send_batch(self, worker: Worker, size: int) -> bool:
        chosen = [*takewhile(_can_share, islice(self._waiters, size))]
        if len(chosen) < 2:
            return False
        for waiter in chosen:
            self._introduce(worker, waiter.attempt)
        try:
            batch = Batch(worker, chosen, self._give_back)
        except (ConnectionError, PydanticSerializationError):
            # Sent alone, the first run discards a dead worker, and a bad request fails only itself.
            return False
        for _ in range(batch.size):
            self._waiters.popleft()
        return batch.size > 0

    def _give_back(self, waiters: list[Waiter]) -> None:
        if waiters:
            self._waiters.extendleft(reversed(waiters))
            while self._idle and self._waiters:
                self._add_idle(self._idle.pop())
            self._watch_waiters()

    def _watch_waiters(self) -> None:
        self._on_shortage()
        if not self._timer:
            self._timer = self._loop.call_later(LONGEST_WAIT / 4, self._give_up)

    def _give_up(self) -> None:
        self._timer = None
        self._give_up_on(time.monotonic() - LONGEST_WAIT)
        if self._waiters:
            self._watch_waiters()

    def _give_up_on(self, waiting_since: float) -> None:
        for waiter in self._waiters:
            is_too_long = waiter.since <= waiting_since and not self._may_wait_for_long(waiter)
            if is_too_long and not waiter.served.done():
                waiter.served.set_exception(NoWorkerFree)
        self._waiters = deque(waiter for waiter in self._waiters if not waiter.served.done())

    def _keep(self, worker: Worker) -> None:
        self._idle.append(worker)

    def _discard(self, worker: Worker) -> None:
        worker.close()

    def _introduce(self, worker: Worker, attempt: Attempt) -> None:
        """The run is about to be sent to this worker."""

    def _on_shortage(self) -> None:
        """A run has begun to wait."""

    def _may_wait_for_long(self, waiter: Waiter) -> bool:
        return False


def _can_share(waiter: Waiter) -> bool:
    """It still waits, and its worker will ask the dispatcher nothing."""
    return not (waiter.served.done() or waiter.attempt.answer)


class NodeWorkers(WorkerPool):
    """The node's own, which the sentinel keeps running. Each new one sends its socket here."""

    def __init__(self, worker_socket: socket.socket) -> None:
        super().__init__()
        self._worker_socket = worker_socket
        asyncio.get_running_loop().add_reader(worker_socket, self._add_worker)

    def _add_worker(self) -> None:
        pid, descriptors, *_ = socket.recv_fds(self._worker_socket, 32, 2)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        self._add_idle(Worker(int(pid), *descriptors))
