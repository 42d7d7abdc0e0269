"""How django-q2's worker loop gets its runs from the dispatcher.

django-q2 calls the source of a worker's tasks a broker. Everywhere else that word means RabbitMQ.
"""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from django_q.brokers import Broker

from cluster.runner.python_workers.spawning import become_a_worker
from jobs.actions.worker.session import Session
from jobs.exceptions import Refusal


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
        self._session: Session | None = None

    def dequeue(self) -> dict[str, Any] | str:
        """Wait for a run that the dispatcher has claimed for this worker."""
        self._session = self._session or self._connect()
        if not (request := self._session.next_request()):
            return "STOP"
        return {"name": "run", "func": self._session.call, "args": [request], "kwargs": {}}

    def report(self, task: dict[str, Any]) -> None:
        assert self._session
        self._session.report(*task["result"] if task["success"] else (task["result"], None))

    def _connect(self) -> Session:
        """Give the dispatcher the other ends of a new socket and of this process's output."""
        with suppress(FileNotFoundError):  # A deploy may have removed the node's folder.
            sys.path.append(str(Path.cwd()))
        ours, theirs = socket.socketpair()
        reading, writing = os.pipe()
        become_a_worker(writing)
        socket.send_fds(self.worker_socket, [str(os.getpid()).encode()], [theirs.fileno(), reading])
        theirs.close()
        os.close(reading)
        return Session(ours)
