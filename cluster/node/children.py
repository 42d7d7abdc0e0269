"""Keeps the parts of `up` running, and stops them in order."""

import logging
import math
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from subprocess import Popen

import psutil

from jobs.exceptions import Refusal

logger = logging.getLogger(__name__)

FIRST_DELAY_SECONDS = 0.25
LONGEST_DELAY_SECONDS = 15
SETTLED_SECONDS = 10  # A part that lived this long was not failing at its start.
# `make` and `timeout` pass on a signal that the whole group has had. That is one request.
ECHO_SECONDS = 0.2


@dataclass
class Part:
    name: str
    launch: Callable[[], Popen[bytes]]
    process: Popen[bytes] | None = None
    launched_at: float = 0
    due_at: float = 0
    delay: float = FIRST_DELAY_SECONDS

    def keep_alive(self) -> None:
        if self.process and (code := self.process.poll()) is not None:
            self._try_later(f"was killed by signal {-code}" if code < 0 else f"exited with {code}")
        if not self.process and time.monotonic() >= self.due_at:
            self.launched_at = time.monotonic()
            try:
                self.process = self.launch()
            except (Refusal, OSError) as error:
                self._try_later(f"could not start: {error}")

    @property
    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def send(self, number: signal.Signals) -> None:
        if self.process:
            self.process.send_signal(number)

    def _try_later(self, reason: str) -> None:
        if time.monotonic() - self.launched_at > SETTLED_SECONDS:
            self.delay = FIRST_DELAY_SECONDS
        logger.warning("%s %s. Starting it again in %g s.", self.name, reason, self.delay)
        self.process, self.due_at = None, time.monotonic() + self.delay
        self.delay = min(2 * self.delay, LONGEST_DELAY_SECONDS)


class Supervisor:
    def __init__(self, parts: list[Part]) -> None:
        self.parts = parts
        self.stop_requests = 0
        self._requested_at = -math.inf
        self._signals: SimpleQueue[int] = SimpleQueue()  # Safe to fill from a signal handler.
        for number in (*stop_signals(), signal.SIGCHLD):
            signal.signal(number, lambda received, _: self._signals.put(received))

    def run_until_told_to_stop(self) -> None:
        while not self.stop_requests:
            self._tend(self.parts)
            self._sleep()

    def stop(self, leaving: list[Part]) -> None:
        """Waits for these to end, keeping the rest alive. Asked again, it hurries, then kills."""
        staying = [part for part in self.parts if part not in leaving]
        passed_on = 0
        while any(part.is_running for part in leaving):
            if passed_on < self.stop_requests:
                passed_on = self.stop_requests
                for part in leaving:
                    part.send(signal.SIGTERM if passed_on < 3 else signal.SIGKILL)
            self._tend(staying)
            self._sleep()
        self.parts = staying

    def _tend(self, parts: list[Part]) -> None:
        self._kill_orphans()
        for part in parts:
            part.keep_alive()

    def _kill_orphans(self) -> None:
        """What a dead part leaves comes to us. Each death wakes us for the next generation."""
        ours = {part.process.pid for part in self.parts if part.process}
        for child in psutil.Process().children():
            if child.pid not in ours:
                with suppress(psutil.Error):
                    child.kill()
                os.waitpid(child.pid, os.WNOHANG)

    def _sleep(self) -> None:
        now = time.monotonic()
        waits = [part.due_at - now for part in self.parts if not part.process]
        with suppress(Empty):
            # Never for long: a signal that lands just before the wait does not interrupt it.
            received = self._signals.get(timeout=max(0.05, min([1, *waits])))
            if received != signal.SIGCHLD and time.monotonic() > self._requested_at + ECHO_SECONDS:
                self.stop_requests += 1
                self._requested_at = time.monotonic()


def stop_signals() -> list[signal.Signals]:
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM] + ([] if under_nohup else [signal.SIGHUP])
