"""Sends committed tasks from a thread, so that no request waits for Tickwell.

Whatever goes wrong here, the task is still in the outbox, and the next sweep sends it.
"""

import atexit
import json
import logging
import os
import threading
from collections import deque
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from django.db import connections

from tickwell_client import Client, Refused, TickwellError
from tickwell_client.django import outbox

logger = logging.getLogger("tickwell_client")

MOST_WAITING = 10_000
IDLE_SECONDS = 2  # Then the thread ends, and its connection to the database with it.
FINISH_SECONDS = 3
INVALID = (400, 413, 422)


class Committed(NamedTuple):
    client: Client
    key: str
    body: str


class Sender:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """A forked child has no thread, may have inherited a held lock, and owes no task."""
        self._changed = threading.Condition()
        self._waiting: deque[Committed] = deque(maxlen=MOST_WAITING)
        self._thread: threading.Thread | None = None
        self._is_finishing = False

    def add(self, task: Committed) -> None:
        with self._changed:
            self._waiting.append(task)
            self._changed.notify()
            if not self._thread:
                thread = threading.Thread(target=self._work, name="tickwell-sender", daemon=True)
                thread.start()
                self._thread, self._is_finishing = thread, False

    def finish(self) -> None:
        """Give the thread a short time to send what it has, and to end."""
        if not self._thread:
            return
        with self._changed:
            thread, self._is_finishing = self._thread, True
            self._changed.notify()
        if thread:
            thread.join(FINISH_SECONDS)

    def _work(self) -> None:
        while batch := self._next_batch():
            for client, tasks in groupby(batch, attrgetter("client")):
                _deliver(client, list(tasks))
        connections.close_all()

    def _next_batch(self) -> list[Committed]:
        # Tickwell replaces a worker in which a run has left a thread.
        idle = 0 if "TICKWELL_RUN_ID" in os.environ else IDLE_SECONDS
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_finishing, idle)
            if not self._waiting:
                self._thread = None
            return [self._waiting.popleft() for _ in range(min(len(self._waiting), outbox.BATCH))]


def _deliver(client: Client, tasks: list[Committed]) -> None:
    try:
        refusals = _send(client, [json.loads(task.body) for task in tasks])
        outbox.settle([task.key for task in tasks], refusals)
    except Exception as error:
        is_expected = isinstance(error, TickwellError)
        message = "%d task(s) stay in the outbox until the next sweep: %s"
        logger.warning(message, len(tasks), error, exc_info=not is_expected)
        connections.close_all()


def _send(client: Client, bodies: list[outbox.Body]) -> list[str | None]:
    """Tickwell takes a list whole or not at all, so one that it refuses is split."""
    try:
        client.schedule_many(bodies)
    except Refused as refused:
        # A wrong token, or an app that a deploy has yet to apply, is not the task's fault.
        if refused.status not in INVALID or any(f.endswith("python.app") for f in refused.errors):
            raise
        if (half := len(bodies) // 2) == 0:
            return [refused.detail.replace("[0].", "")]
        return _send(client, bodies[:half]) + _send(client, bodies[half:])
    return [None] * len(bodies)


sender = Sender()
atexit.register(sender.finish)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=sender.reset)
