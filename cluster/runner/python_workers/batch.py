"""Several quick runs that go to a worker in one message, to save waking a process for each.

The worker calls them in order. After each but the last it writes a separator and the reply into
its output, which so shows whose every byte is. It replies on its socket as usual, and drops the
rest, at the first run that has a long reply or is the worker's last.

A slow run must hold up no other, so a batch has a deadline, after which the worker begins no more
of it. It looks at the clock after it has written a separator. So once the deadline has passed, the
first run with no separator is the only one that may have begun. That run gets the worker to itself,
for its timeout or cancel to end, and those behind it wait for any worker again. The same happens at
a reply on the socket, and at the worker's death.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from secrets import token_hex
from typing import Any

from pydantic_core import to_json

from cluster.runner.python_workers.worker import Worker
from jobs.actions.attempt import Attempt
from jobs.actions.worker.session import TOO_LATE

BATCH_SECONDS = 0.02
TOO_LATE_REPLY = f"{TOO_LATE}\n".encode()


@dataclass(slots=True, eq=False)
class Waiter:
    """A run that needs a worker. It is served with one, or with its reply from a batch."""

    request: dict[str, Any]
    attempt: Attempt
    since: float
    served: asyncio.Future[None]
    worker: Worker | None = None
    batch: "Batch | None" = None
    reply: bytes | None = None

    def wake(self) -> None:
        if not self.served.done():
            self.served.set_result(None)


class Batch:
    def __init__(
        self, worker: Worker, waiters: Sequence[Waiter], give_back: Callable[[list[Waiter]], None]
    ) -> None:
        """Takes as many as fit. Raises ConnectionError if the worker has died, and takes none."""
        self._worker, self._give_back = worker, give_back
        self._loop, separator = asyncio.get_running_loop(), f"\0{token_hex(8)}"
        self._separator, self._deadline = separator.encode(), time.monotonic() + BATCH_SECONDS
        self.size = len(waiters)
        requests = [waiter.request for waiter in waiters]
        while len(line := to_json([self._deadline, separator, requests])) >= worker.room:
            self.size //= 2
            del requests[self.size :]
        if not self.size:
            return
        self._reply = worker.send(line + b"\n")
        self._reply.add_done_callback(self._end)
        self._timer = self._loop.call_later(BATCH_SECONDS, self._end_if_late)
        self._unanswered = deque(waiters[: self.size])
        for waiter in self._unanswered:
            waiter.batch = self
        self.has_ended = asyncio.Event()
        self._answered: list[Waiter] = []
        worker.tap.output = self
        worker.tap.pause()  # Or each separator would wake the dispatcher.

    def write(self, output: bytes) -> None:
        """A separator and its reply are short enough to be written, and so read, in one piece."""
        unanswered = self._unanswered
        first, *rest = output.split(self._separator)
        if first:
            unanswered[0].attempt.output.write(first)
        for part in rest:
            end = part.index(b"\n") + 1
            unanswered[0].reply = part[:end]
            if len(unanswered) > 1:
                self._answered.append(unanswered.popleft())
            if end < len(part):
                unanswered[0].attempt.output.write(part[end:])

    def _end_if_late(self) -> None:
        if time.monotonic() > self._deadline:
            self._end()
        else:  # The loop's timers can be early.
            self._timer = self._loop.call_later(0.001, self._end_if_late)

    def _end(self, _: object = None) -> None:
        if self.has_ended.is_set():
            return
        self.has_ended.set()
        self._timer.cancel()
        self._worker.tap.drain()
        self._worker.tap.resume()
        current = self._unanswered.popleft()
        unbegun, self._unanswered = [*self._unanswered], deque([current])
        current.worker = self._worker
        for waiter in (current, *self._answered):  # The worker first, so that it is soon busy.
            waiter.wake()
        for waiter in unbegun:
            waiter.batch = None
        self._give_back(unbegun)

    def seconds_a_run(self) -> float:
        return (time.monotonic() - self._deadline + BATCH_SECONDS) / (len(self._answered) + 1)

    async def last_reply(self) -> bytes | None:
        """Of the run that got the worker, or None if the deadline kept it from beginning."""
        if (reply := await self._reply) != TOO_LATE_REPLY:
            return reply
        self._worker.tap.drain()
        return self._unanswered[0].reply
