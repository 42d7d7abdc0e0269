"""A Python worker's side of its private socket to the dispatcher.

django-q2 calls the source of a worker's tasks a broker. Everywhere else that word means RabbitMQ.
"""

import json
import os
import signal
import socket
import sys
import time
from pathlib import Path
from typing import Any, TextIO

from django_q.brokers import Broker

from jobs.actions.python_call import call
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
        self.stream: TextIO | None = None
        self.runs = 0

    def dequeue(self) -> dict[str, Any] | str:
        """Wait for a run that the dispatcher has claimed for this worker."""
        self.stream = self.stream or self._introduce()
        if not (request := self.stream.readline()):
            return "STOP"
        return {"name": "run", "func": call, "args": [json.loads(request)], "kwargs": {}}

    def report(self, task: dict[str, Any]) -> None:
        """The reason that the function failed, or null."""
        assert self.stream
        print(json.dumps(task["result"]), file=self.stream, flush=True)
        self.runs += 1
        if self.runs >= MOST_RUNS:
            os._exit(0)  # django-q2's own recycling would wait for any thread that a job left.

    def _introduce(self) -> TextIO:
        """Give the dispatcher the other ends of a new socket and of this process's output."""
        os.setsid()  # What a job starts can then be told from the rest of the node.
        time.tzset()
        sys.path.append(str(Path.cwd()))
        ours, theirs = socket.socketpair()
        reading, writing = os.pipe()
        socket.send_fds(self.worker_socket, [str(os.getpid()).encode()], [theirs.fileno(), reading])
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(line_buffering=True, encoding="utf-8")  # type: ignore[union-attr]
            os.dup2(writing, stream.fileno())
        theirs.close()
        os.close(reading)
        os.close(writing)
        stream = ours.makefile("rw", encoding="utf-8")
        os.register_at_fork(after_in_child=lambda: _leave_worker(ours))
        return stream


def _leave_worker(connection: socket.socket) -> None:
    """A job's own fork must obey SIGTERM, and must not hide the worker's death."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if connection.fileno() >= 0:
        os.close(connection.detach())
