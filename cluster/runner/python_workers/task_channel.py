"""A Python worker's side of its private socket to the dispatcher.

django-q2 calls the source of a worker's tasks a broker. Everywhere else that word means RabbitMQ.
"""

import io
import json
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from django_q.brokers import Broker
from pydantic_core import from_json

from cluster.node.process_tree import adopt_orphans
from cluster.runner.python_workers.process_state import ProcessState
from jobs.actions.python_call import call, own_output
from jobs.exceptions import Refusal

# The C library never frees an environment variable's old value, and each run sets some.
MOST_RUNS = 20_000


class TaskChannel(Broker):  # type: ignore[misc]
    def __init__(
        self, list_key: str | None = None, worker_socket: socket.socket | None = None
    ) -> None:
        if worker_socket is None:
            raise Refusal(
                "django-q2 takes no tasks of its own here. "
                "Define a job, and start workers with `tickwell node`."
            )
        super().__init__(list_key)
        self.worker_socket = worker_socket
        self._session: _Session | None = None

    def dequeue(self) -> dict[str, Any] | str:
        """Wait for a run that the dispatcher has claimed for this worker."""
        self._session = self._session or _Session(self.worker_socket)
        return self._session.next_task()

    def report(self, task: dict[str, Any]) -> None:
        assert self._session
        self._session.report(*task["result"] if task["success"] else (task["result"], None))


class _Session:
    """A line of JSON comes for each run, and one goes back: [reason, outputs, exits, changes].

    `reason` is why the run failed, `exits` is whether this worker now does, and `changes` names
    what the run left changed in it. The usual reply, with none of these, is an empty line.
    """

    def __init__(self, worker_socket: socket.socket) -> None:
        """Give the dispatcher the other ends of a new socket and of this process's output."""
        os.setsid()  # What a job starts can then be told from the rest of the node.
        adopt_orphans()  # So that it knows of every process that a job leaves.
        with suppress(FileNotFoundError):  # A deploy may have removed the node's folder.
            sys.path.append(str(Path.cwd()))
        ours, theirs = socket.socketpair()
        reading, writing = os.pipe()
        socket.send_fds(worker_socket, [str(os.getpid()).encode()], [theirs.fileno(), reading])
        _set_standard_streams(writing)
        theirs.close()
        os.close(reading)
        os.close(writing)
        _obey_the_dispatcher(ours)
        _prepare_for_forks(ours)
        self._stream, self._output = ours.makefile("rwb"), own_output()
        self._pid, self._state, self._runs = os.getpid(), ProcessState(), 0
        time.tzset()
        self._env, self._zone = os.environ.copy(), time.tzname

    def next_task(self) -> dict[str, Any] | str:
        if not (line := self._stream.readline()):
            return "STOP"
        return {"name": "run", "func": self._call, "args": [from_json(line)], "kwargs": {}}

    def _call(self, request: dict[str, Any]) -> tuple[str | None, str | None]:
        self._set_environment(request["env"])
        reason, outputs = call(request, self._output)
        if os.getpid() != self._pid:  # The function forked, and this child came back from it.
            os._exit(reason is not None)
        return reason, outputs

    def _set_environment(self, wanted: dict[str, str]) -> None:
        """Change only what differs, since each change costs as much as a quick function."""
        present, self._env = self._env, wanted
        for name in present.keys() - wanted.keys():
            del os.environ[name]
        for name, value in wanted.items() - present.items():
            os.environ[name] = value
        if wanted.get("TZ") != present.get("TZ"):
            time.tzset()
            self._zone = time.tzname

    def report(self, reason: str | None, outputs: str | None) -> None:
        changes = self._state.changes()
        if os.environ.copy() != self._env or time.tzname != self._zone:
            changes.append("environment")
        self._runs += 1
        exits = bool(changes) or self._runs >= MOST_RUNS
        reply = json.dumps([reason, outputs, exits, changes]) if reason or outputs or exits else ""
        self._stream.write(f"{reply}\n".encode())
        self._stream.flush()
        if exits:
            os._exit(0)  # django-q2's own recycling would wait for any thread that a job left.
        self._state.reset()


def _set_standard_streams(pipe: int) -> None:
    """No input, and output with no buffer, as under `python -u`, so that a print shows at once."""
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    for name, number in (("stdout", 1), ("stderr", 2)):
        os.dup2(pipe, number)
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
