"""A Python worker's side of its private socket to the dispatcher.

A line of JSON comes for each run, and one goes back: [reason, outputs, exits, changes]. `reason` is
why the run failed, `exits` is whether this worker now does, and `changes` names what the run left
changed in it. The usual reply, with none of these, is an empty line.

An app's worker may also reply `STALE`, or first send an object, which the dispatcher answers.

A line may be a batch: [deadline, separator, requests]. The dispatcher's `batch.py` tells how those
are answered.
"""

import io
import json
import os
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import monotonic  # By this name, so that no project's stand-in for it is used.
from typing import Any

from .calling import call, call_function, own_output
from .process_state import ProcessState

Request = dict[str, Any]

STALE, TOO_LATE = '"stale"', '"too late"'
ENVIRON = os.environ
# The C library never frees an environment variable's old value, and each run sets some.
MOST_RUNS = 20_000


class Session:
    def __init__(self, connection: socket.socket, keeps_environment: bool = False) -> None:
        """With `keeps_environment`, a run's variables go on top of the worker's own."""
        _set_standard_streams()
        _obey_the_dispatcher(connection)
        _prepare_for_forks(connection)
        self._stream, self._output = connection.makefile("rwb"), own_output()
        self._pid, self._runs, self._keeps_environment = os.getpid(), 0, keeps_environment
        self._batch: list[Request] = []  # The rest of it, last first.
        self._deadline, self._separator = 0.0, ""
        self.take_as_usual()

    def take_as_usual(self, **looks: Callable[[], object]) -> None:
        """A run that leaves the process other than it is now is its last."""
        self._state = ProcessState(looks)
        time.tzset()
        self._own_env = ENVIRON.copy() if self._keeps_environment else {}
        self._runs_env = {} if self._keeps_environment else ENVIRON.copy()
        self._whole_env, self._zone = _variables().copy(), time.tzname

    def next_request(self) -> Request:
        """Empty once the dispatcher has closed the socket."""
        # A deadline that is far off means a faked clock, by which a batch would never be late.
        if self._batch and not 0 <= self._deadline - monotonic() < 1:
            self.send(TOO_LATE)
        if not self._batch:
            message: Request | list[Any] = json.loads(self._stream.readline().decode() or "{}")
            if isinstance(message, dict):
                return message
            self._deadline, self._separator, self._batch = message
            self._batch.reverse()
        return self._batch.pop()

    def send(self, line: str) -> None:
        self._batch.clear()
        self._stream.write(f"{line}\n".encode())
        self._stream.flush()

    def ask(self, message: dict[str, Any]) -> dict[str, Any]:
        self.send(json.dumps(message))
        return self.next_request()

    def call(
        self, request: Request, work: Callable[[Request], Any] = call_function
    ) -> tuple[str | None, str | None]:
        self._set_environment(request["env"])
        reason, outputs = call(request, self._output, work)
        if os.getpid() != self._pid:  # The function forked, and this child came back from it.
            os._exit(reason is not None)
        return reason, outputs

    def _set_environment(self, wanted: dict[str, str]) -> None:
        """Change only what differs, since each change costs as much as a quick function."""
        present, self._runs_env = self._runs_env, wanted
        if present.keys() != wanted.keys():
            for name in present.keys() - wanted.keys():
                if name in self._own_env:
                    ENVIRON[name] = self._own_env[name]
                else:
                    del ENVIRON[name]
        for name, value in wanted.items():
            if value != present.get(name):
                ENVIRON[name] = value
        self._whole_env = _variables().copy()
        if wanted.get("TZ") != present.get("TZ"):
            time.tzset()
            self._zone = time.tzname

    def report(self, reason: str | None, outputs: str | None) -> None:
        changes = self._state.changes()
        is_same = os.environ is ENVIRON and _variables() == self._whole_env
        if not is_same or time.tzname != self._zone:
            changes.append("environment")
        self._runs += 1
        exits = bool(changes) or self._runs >= MOST_RUNS
        reply = json.dumps([reason, outputs, exits, changes]) if reason or outputs or exits else ""
        if exits or not (self._batch and self._reply_in_output(reply)):
            self.send(reply)
        if exits:
            os._exit(0)  # django-q2's own recycling would wait for any thread that a job left.
        self._state.reset()

    def _reply_in_output(self, reply: str) -> bool:
        """False if it can't be written in one piece."""
        data = f"{self._separator}{reply}\n".encode()
        try:
            return len(data) <= select.PIPE_BUF and os.write(self._output.fileno(), data) > 0
        except OSError:  # The function may have made the pipe non-blocking.
            return False


def _variables() -> dict[bytes, bytes]:
    """What is behind `os.environ`, which is a hundred times as slow to copy or compare."""
    return ENVIRON._data  # type: ignore[attr-defined, no-any-return]


def _set_standard_streams() -> None:
    """No input, and output with no buffer, as under `python -u`, so that a print shows at once."""
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    for name, number in (("stdout", 1), ("stderr", 2)):
        raw = io.FileIO(number, "w", closefd=False)
        stream = io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def _obey_the_dispatcher(connection: socket.socket) -> None:
    """End at its SIGTERM. A service manager sends one to the whole node, whose runs must go on."""

    def end_if_shut(*_: object) -> None:
        with suppress(BlockingIOError):
            if not connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT):
                os._exit(1)

    signal.signal(signal.SIGTERM, end_if_shut)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])


def _prepare_for_forks(connection: socket.socket) -> None:
    """A job's own fork must obey SIGTERM, and must not hide the worker's death.

    It starts with the worker's handler, which ignores it. So the signal is blocked until that
    has gone, or a `multiprocessing` pool could wait for ever for a process that it has terminated.
    """
    forking = threading.local()

    def block() -> None:
        forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)

    def leave_worker() -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if connection.fileno() >= 0:
            os.close(connection.detach())
        unblock()

    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=leave_worker)
