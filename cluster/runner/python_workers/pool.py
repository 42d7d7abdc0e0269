"""The dispatcher's side of the Python workers: a private socket to each."""

import asyncio
import json
import logging
import os
import socket
import time
from collections import deque
from contextlib import suppress
from typing import Any

from pydantic_core import to_json

from jobs.actions.attempt import Attempt, Failure, NoWorkerFree, WorkerDied
from jobs.actions.output import Output
from jobs.actions.process_family import Family
from jobs.actions.processes import Tap
from jobs.actions.worker.process_state import PROCESSES
from jobs.actions.worker.session import STALE

log = logging.getLogger(__name__)

LONGEST_WAIT = 0.25
MOST_NEW_WORKERS = 4  # For one run.
STALE_REPLY = f"{STALE}\n".encode()


class Stale(ConnectionError):
    """The worker's code has changed on the disk, so it exits without calling the function."""


class Worker:
    """Its socket and output are watched even while it idles: to add a reader costs a whole run."""

    def __init__(self, pid: int, connection: int, pipe: int) -> None:
        self._pid, self._socket, self._pipe = pid, socket.socket(fileno=connection), pipe
        self._loop = asyncio.get_running_loop()
        self._tap, self._received = Tap(pipe, Output()), b""
        self._reply: asyncio.Future[bytes] | None = None
        self.is_exiting = False
        self.born_at = self.idle_since = time.monotonic()
        self._socket.setblocking(False)
        self._loop.add_reader(connection, self._receive)

    async def ask(self, request: dict[str, Any], attempt: Attempt) -> str | None:
        """ConnectionError means that it died with the request unread."""
        attempt.process = self._pid
        self._tap.output = attempt.output
        try:
            reply = await self._exchange(request)
            while reply.startswith(b"{") and attempt.answer:
                reply = await self._exchange(await attempt.answer(json.loads(reply)))
        except (asyncio.CancelledError, WorkerDied):
            await self.end(attempt)
            raise
        finally:
            self._tap.drain()
        if reply == STALE_REPLY:
            raise Stale
        return None if reply == b"\n" else await self._settle(*json.loads(reply), attempt=attempt)

    async def _exchange(self, message: dict[str, Any]) -> bytes:
        self._reply = self._loop.create_future()
        try:
            await self._loop.sock_sendall(self._socket, to_json(message) + b"\n")
            return await self._reply
        finally:
            self._reply.cancel()

    async def _settle(
        self,
        reason: str | None,
        outputs: str | None,
        exits: bool,
        changes: list[str],
        *,
        attempt: Attempt,
    ) -> str | None:
        self.is_exiting, attempt.outputs = exits, json.loads(outputs) if outputs else None
        if changes:
            log.debug("%s changed its worker's %s: replacing it", attempt.job, ", ".join(changes))
        if PROCESSES in changes:
            await self.end(attempt)
        return reason

    async def end(self, attempt: Attempt) -> None:
        """It obeys SIGTERM only once its socket is shut, which tells ours from anyone else's."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        await Family(self._pid, attempt).end()

    def _receive(self) -> None:
        try:
            if not (more := self._socket.recv(65536)):
                raise WorkerDied
        except (ConnectionError, WorkerDied) as end:
            self._loop.remove_reader(self._socket.fileno())
            if self._reply and not self._reply.done():
                self._reply.set_exception(end)
            return
        self._received += more
        if self._received.endswith(b"\n") and self._reply and not self._reply.done():
            self._reply.set_result(self._received)
            self._received = b""

    def close(self) -> None:
        self._loop.remove_reader(self._socket.fileno())
        self._socket.close()
        self._tap.close()
        os.close(self._pipe)


class WorkerPool:
    """Gives runs a worker each, in the order in which they asked."""

    def __init__(self) -> None:
        self._idle = deque[Worker]()
        self._waiters = deque[asyncio.Future[Worker]]()

    async def call(self, request: dict[str, Any], attempt: Attempt) -> str | None:
        asked_at, accepts_changes, new_ones_gone = time.monotonic(), False, 0
        while True:
            worker = await self._free_worker()
            is_new = worker.born_at > asked_at
            try:
                trust = {"trusts_code": True} if is_new and accepts_changes else None
                reason = await self._ask(worker, request | trust if trust else request, attempt)
            except ConnectionError as error:  # The function was not called, so another worker may.
                self._discard(worker)
                # A project that writes a module as it starts would never have a worker that is
                # up to date. So the second that is newer than this run is taken as it is.
                accepts_changes |= is_new and isinstance(error, Stale)
                if (new_ones_gone := new_ones_gone + is_new) > MOST_NEW_WORKERS:
                    raise Failure("each new worker ended before it could take the run") from None
            except BaseException:
                self._discard(worker)
                raise
            else:
                (self._discard if worker.is_exiting else self._add_idle)(worker)
                return reason

    async def _ask(self, worker: Worker, request: dict[str, Any], attempt: Attempt) -> str | None:
        return await worker.ask(request, attempt)

    async def _free_worker(self) -> Worker:
        if self._idle:
            return self._idle.pop()  # The one that ran last is the quickest to wake.
        loop = asyncio.get_running_loop()
        waiter: asyncio.Future[Worker] = loop.create_future()
        self._waiters.append(waiter)
        self._on_shortage()
        timer = loop.call_later(LONGEST_WAIT, self._give_up, waiter)
        try:
            return await waiter
        except BaseException:
            if waiter in self._waiters:
                self._waiters.remove(waiter)
            elif not (waiter.cancelled() or waiter.exception()):  # It got one just then.
                self._add_idle(waiter.result())
            raise
        finally:
            timer.cancel()

    def _add_idle(self, worker: Worker) -> None:
        while self._waiters:
            if not (waiter := self._waiters.popleft()).done():
                waiter.set_result(worker)
                return
        self._keep(worker)

    def _keep(self, worker: Worker) -> None:
        self._idle.append(worker)

    def _discard(self, worker: Worker) -> None:
        worker.close()

    def _on_shortage(self) -> None:
        """A run has begun to wait."""

    def _give_up(self, waiter: asyncio.Future[Worker]) -> None:
        if not waiter.done():
            waiter.set_exception(NoWorkerFree)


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
