"""The dispatcher's end of the lines to the Python workers."""

import asyncio
import json
import os
import socket
from collections import deque
from typing import Any

from pydantic_core import to_json

from jobs.actions.attempt import Attempt, WorkerDied
from jobs.actions.output import Output
from jobs.actions.processes import Tap, end_family

TIMEOUT_SECONDS = 0.25


class NoWorkerFree(Exception):
    """The run has not started, and is better given back for any node to take."""


class Worker:
    """The loop watches its line and its output all the time: to start costs more than a run."""

    def __init__(self, pid: int, line: int, pipe: int) -> None:
        self._pid, self._line, self._pipe = pid, socket.socket(fileno=line), pipe
        self._loop = asyncio.get_running_loop()
        self._tap, self._heard = Tap(pipe, Output()), b""
        self._reply: asyncio.Future[bytes] | None = None
        self._line.setblocking(False)
        self._loop.add_reader(line, self._hear)

    async def ask(self, request: dict[str, Any], attempt: Attempt) -> str | None:
        """ConnectionError means that it died with the request unread."""
        self._tap.output, self._reply = attempt.output, self._loop.create_future()
        try:
            await self._loop.sock_sendall(self._line, to_json(request) + b"\n")
            reason: str | None = json.loads(await self._reply)
        except (asyncio.CancelledError, WorkerDied):
            await end_family(self._pid, attempt)
            raise
        finally:
            self._reply.cancel()
            self._tap.drain()
        return reason

    def _hear(self) -> None:
        try:
            if not (more := self._line.recv(65536)):
                raise WorkerDied
        except (ConnectionError, WorkerDied) as end:
            self._loop.remove_reader(self._line.fileno())
            if self._reply and not self._reply.done():
                self._reply.set_exception(end)
            return
        self._heard += more
        if self._heard.endswith(b"\n") and self._reply and not self._reply.done():
            self._reply.set_result(self._heard)
            self._heard = b""

    def hang_up(self) -> None:
        self._loop.remove_reader(self._line.fileno())
        self._line.close()
        self._tap.close()
        os.close(self._pipe)


class WorkerPool:
    def __init__(self, lobby: socket.socket) -> None:
        self._lobby = lobby
        self._idle = deque[Worker]()
        self._turn = asyncio.Semaphore(0)  # Unlike a queue, it lets no newcomer go first.
        asyncio.get_running_loop().add_reader(lobby, self._admit)

    def _admit(self) -> None:
        pid, descriptors, *_ = socket.recv_fds(self._lobby, 32, 2)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        self._offer(Worker(int(pid), *descriptors))

    def _offer(self, worker: Worker) -> None:
        self._idle.append(worker)
        self._turn.release()

    async def call(self, request: dict[str, Any], attempt: Attempt) -> str | None:
        while True:
            worker = await self._free_worker()
            try:
                reason = await worker.ask(request, attempt)
            except ConnectionError:  # Another may take it.
                worker.hang_up()
            except BaseException:
                worker.hang_up()
                raise
            else:
                self._offer(worker)
                return reason

    async def _free_worker(self) -> Worker:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await self._turn.acquire()
        except TimeoutError:
            raise NoWorkerFree from None
        return self._idle.popleft()
