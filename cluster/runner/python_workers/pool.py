"""The dispatcher's side of the Python workers: a private socket to each."""

import asyncio
import json
import logging
import os
import socket
from collections import deque
from contextlib import suppress
from typing import Any

from pydantic_core import to_json

from cluster.runner.python_workers.process_state import PROCESSES
from jobs.actions.attempt import Attempt, NoWorkerFree, WorkerDied
from jobs.actions.output import Output
from jobs.actions.process_family import Family
from jobs.actions.processes import Tap

log = logging.getLogger(__name__)

LONGEST_WAIT = 0.25


class Worker:
    """Its socket and output are watched even while it idles: to add a reader costs a whole run."""

    def __init__(self, pid: int, connection: int, pipe: int) -> None:
        self._pid, self._socket, self._pipe = pid, socket.socket(fileno=connection), pipe
        self._loop = asyncio.get_running_loop()
        self._tap, self._received = Tap(pipe, Output()), b""
        self._reply: asyncio.Future[bytes] | None = None
        self.is_exiting = False
        self._socket.setblocking(False)
        self._loop.add_reader(connection, self._receive)

    async def ask(self, request: dict[str, Any], attempt: Attempt) -> str | None:
        """ConnectionError means that it died with the request unread."""
        attempt.process = self._pid
        self._tap.output, self._reply = attempt.output, self._loop.create_future()
        try:
            await self._loop.sock_sendall(self._socket, to_json(request) + b"\n")
            reply = await self._reply
        except (asyncio.CancelledError, WorkerDied):
            await self._end(attempt)
            raise
        finally:
            self._reply.cancel()
            self._tap.drain()
        return None if reply == b"\n" else await self._settle(*json.loads(reply), attempt=attempt)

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
            await self._end(attempt)
        return reason

    async def _end(self, attempt: Attempt) -> None:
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
    def __init__(self, worker_socket: socket.socket) -> None:
        self._worker_socket = worker_socket
        self._idle = deque[Worker]()
        self._turn = asyncio.Semaphore(0)  # Unlike a queue, it lets no newcomer go first.
        asyncio.get_running_loop().add_reader(worker_socket, self._add_worker)

    def _add_worker(self) -> None:
        pid, descriptors, *_ = socket.recv_fds(self._worker_socket, 32, 2)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        self._add_idle(Worker(int(pid), *descriptors))

    def _add_idle(self, worker: Worker) -> None:
        self._idle.append(worker)
        self._turn.release()

    async def call(self, request: dict[str, Any], attempt: Attempt) -> str | None:
        while True:
            worker = await self._free_worker()
            try:
                reason = await worker.ask(request, attempt)
            except ConnectionError:  # The function was not called, so another worker may.
                worker.close()
            except BaseException:
                worker.close()
                raise
            else:
                if worker.is_exiting:
                    worker.close()
                else:
                    self._add_idle(worker)
                return reason

    async def _free_worker(self) -> Worker:
        try:
            async with asyncio.timeout(LONGEST_WAIT):
                await self._turn.acquire()
        except TimeoutError:
            raise NoWorkerFree from None
        return self._idle.popleft()
