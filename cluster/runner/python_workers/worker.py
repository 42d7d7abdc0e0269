"""The dispatcher's side of one Python worker: a private socket, and the pipe of its output."""

import asyncio
import json
import logging
import os
import socket
import time
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

from pydantic_core import to_json

from jobs.actions.attempt import Attempt, WorkerDied
from jobs.actions.output import Output
from jobs.actions.process_family import Family
from jobs.actions.processes import Tap
from jobs.actions.worker.process_state import PROCESSES
from jobs.actions.worker.session import STALE

log = logging.getLogger(__name__)

STALE_REPLY = f"{STALE}\n".encode()
USUAL_REPLY = b"\n"


class Stale(ConnectionError):
    """The worker's code has changed on the disk, so it exits without calling the function."""


class Worker:
    """Its socket and output are watched even while it idles: to add a reader costs a whole run."""

    def __init__(self, pid: int, connection: int, pipe: int) -> None:
        self._pid, self._socket, self._pipe = pid, socket.socket(fileno=connection), pipe
        self._loop = asyncio.get_running_loop()
        self.tap, self._received = Tap(pipe, Output()), b""
        self._reply: asyncio.Future[bytes] | None = None
        self.is_exiting = False
        self.born_at = self.idle_since = time.monotonic()
        # What surely fits in its socket while it idles.
        self.room = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF) // 4
        self._socket.setblocking(False)
        self._loop.add_reader(connection, self._receive)

    async def ask(
        self,
        request: dict[str, Any],
        attempt: Attempt,
        asked: Awaitable[bytes | None] | None = None,
    ) -> str | None:
        """ConnectionError means that it died with the request unread.

        `asked` is for a run that it has had in a batch: its reply, or None if it is yet to begin.
        """
        attempt.process = self._pid
        try:
            if not (asked and (reply := await asked)):
                self.tap.output = attempt.output
                reply = await self._exchange(request)
            while reply.startswith(b"{") and attempt.answer:
                reply = await self._exchange(await attempt.answer(json.loads(reply)))
        except (asyncio.CancelledError, WorkerDied):
            await self.end(attempt)
            raise
        finally:
            self.tap.drain()
        if reply == STALE_REPLY:
            raise Stale
        reason, self.is_exiting, changes = read_reply(reply, attempt)
        if changes:
            log.debug("%s changed its worker's %s: replacing it", attempt.job, ", ".join(changes))
        if PROCESSES in changes:
            await self.end(attempt)
        return reason

    def send(self, line: bytes) -> asyncio.Future[bytes]:
        """Gives the reply. The line must fit in its `room`."""
        self._socket.sendall(line)
        self._reply = self._loop.create_future()
        return self._reply

    async def _exchange(self, message: dict[str, Any]) -> bytes:
        self._reply = self._loop.create_future()
        try:
            await self._loop.sock_sendall(self._socket, to_json(message) + b"\n")
            return await self._reply
        finally:
            self._reply.cancel()

    async def end(self, attempt: Attempt) -> None:
        """It obeys SIGTERM only once its socket is shut, which tells ours from anyone else's."""
        if self._reply:  # Or asyncio would log the death as an error that nobody has read.
            self._reply.cancel()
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
        self.tap.close()
        os.close(self._pipe)


def read_reply(reply: bytes, attempt: Attempt) -> tuple[str | None, bool, list[str]]:
    """Keeps its outputs. Gives why the run failed, whether the worker exits, and what changed."""
    if reply == USUAL_REPLY:
        return None, False, []
    reason, outputs, exits, changes = json.loads(reply)
    attempt.outputs = json.loads(outputs) if outputs else None
    return reason, exits, changes
