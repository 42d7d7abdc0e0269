"""The dispatcher's end of the lines to the Python workers."""

import asyncio
import json
import os
import socket
from typing import Any, NamedTuple

from jobs.actions.attempt import Attempt, WorkerDied
from jobs.actions.processes import collecting, end_family

PATIENCE_SECONDS = 0.25


class NoWorkerFree(Exception):
    """The run has not started, and is better given back for any node to take."""


class Worker(NamedTuple):
    pid: int
    line: socket.socket
    output: int

    def hang_up(self) -> None:
        self.line.close()
        os.close(self.output)


class WorkerPool:
    def __init__(self, lobby: socket.socket) -> None:
        self._lobby = lobby
        self._idle: asyncio.Queue[Worker] = asyncio.Queue()
        asyncio.get_running_loop().add_reader(lobby, self._admit)

    def _admit(self) -> None:
        pid, descriptors, *_ = socket.recv_fds(self._lobby, 32, 2)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        worker = Worker(int(pid), socket.socket(fileno=descriptors[0]), descriptors[1])
        worker.line.setblocking(False)
        self._idle.put_nowait(worker)

    async def call(self, request: dict[str, Any], attempt: Attempt) -> str | None:
        while True:
            worker = await self._free_worker() if self._idle.empty() else self._idle.get_nowait()
            try:
                reason = await self._ask(worker, request, attempt)
            except ConnectionError:  # It died with the request unread, so another may take it.
                worker.hang_up()
            except BaseException:
                worker.hang_up()
                raise
            else:
                self._idle.put_nowait(worker)
                return reason

    async def _free_worker(self) -> Worker:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                return await self._idle.get()
        except TimeoutError:
            raise NoWorkerFree from None

    async def _ask(self, worker: Worker, request: dict[str, Any], attempt: Attempt) -> str | None:
        loop = asyncio.get_running_loop()
        with collecting(worker.output, attempt.output):
            try:
                await loop.sock_sendall(worker.line, json.dumps(request).encode() + b"\n")
                reply = b""
                while not reply.endswith(b"\n"):
                    if not (more := await loop.sock_recv(worker.line, 65536)):
                        raise WorkerDied
                    reply += more
            except (asyncio.CancelledError, WorkerDied):
                await end_family(worker.pid, attempt)
                raise
        reason: str | None = json.loads(reply)
        return reason
