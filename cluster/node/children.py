"""Keeping child processes running, for a node, its sentinel, `tickwell up` and `tickwell db`."""

import logging
import math
import multiprocessing
import os
import select
import signal
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from typing import Protocol

from cluster.node import process_tree
from jobs.exceptions import Refusal

log = logging.getLogger(__name__)

TICK_SECONDS = 0.5
LONGEST_DELAY_SECONDS = 15
SETTLED_SECONDS = 10  # A child that lived this long was not failing at its start.
# `make` and `timeout` pass on a signal that the whole group has had. That is one request.
ECHO_SECONDS = 0.2


class Process(Protocol):
    """The part of `subprocess.Popen` that supervising needs."""

    pid: int

    def poll(self) -> int | None: ...

    def send_signal(self, number: int, /) -> None: ...


class Forked:
    """A started `multiprocessing` process, as a `Process`."""

    def __init__(self, process: BaseProcess) -> None:
        assert process.pid
        self._process, self.pid = process, process.pid

    def poll(self) -> int | None:
        return self._process.exitcode

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, number)


def fork(main: Callable[[], object]) -> Forked:
    """Only for a process with one thread: a lock held by another would stay held in the child."""
    process = multiprocessing.get_context("fork").Process(target=main)
    process.start()
    return Forked(process)


@dataclass
class Watchdog:
    """Has its child replaced once `read` has given the same value for too long. None is healthy."""

    read: Callable[[], object]
    seconds: float
    verdict: str
    _value: object = None
    _unchanged_for: float = 0

    def has_expired(self, elapsed: float) -> bool:
        previous, self._value = self._value, self.read()
        is_stuck = self._value is not None and self._value == previous
        self._unchanged_for = self._unchanged_for + elapsed if is_stuck else 0
        return self._unchanged_for >= self.seconds

    def reset(self) -> None:
        self._value = None


def _warn(child: "Child", cause: str) -> None:
    log.warning("%s %s. Starting it again in %g s.", child.name, cause, child.delay)


@dataclass
class Child:
    """A process that is started while it is wanted, later each time if it keeps ending."""

    name: str
    launch: Callable[[], Process]
    process: Process | None = None
    launched_at: float = 0
    is_wanted: Callable[[], bool] = lambda: True
    on_failure: Callable[["Child", str], None] = _warn
    watchdogs: Sequence[Watchdog] = ()
    first_delay: float = 0.25
    longest_delay: float = LONGEST_DELAY_SECONDS
    delay: float = 0
    due_at: float = 0
    _verdict: str = ""

    @property
    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def send(self, number: signal.Signals) -> None:
        if self.process:
            self.process.send_signal(number)

    def kill_if_stuck(self, elapsed: float) -> None:
        for watchdog in self.watchdogs if self.process else ():
            if watchdog.has_expired(elapsed):
                self._verdict = watchdog.verdict
                self.send(signal.SIGKILL)

    def collect(self) -> bool:
        """Whether it has just ended."""
        if not self.process or (code := self.process.poll()) is None:
            return False
        self.process = None
        if self.is_wanted():
            death = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
            self._try_later(self._verdict or death)
        return True

    def start_if_due(self) -> None:
        if self.process or time.monotonic() < self.due_at or not self.is_wanted():
            return
        self.launched_at, self._verdict = time.monotonic(), ""
        for watchdog in self.watchdogs:
            watchdog.reset()
        try:
            self.process = self.launch()
        except (Refusal, OSError) as error:
            self._try_later(f"could not start: {error}")

    def _try_later(self, cause: str) -> None:
        if time.monotonic() - self.launched_at > SETTLED_SECONDS:
            self.delay = 0
        self.delay = min(max(self.first_delay, 2 * self.delay), self.longest_delay)
        self.due_at = time.monotonic() + self.delay
        self.on_failure(self, cause)


class Supervisor:
    """Takes over its process's signals: a child's end wakes it, and it counts requests to stop.

    A forked child inherits the handlers of the stop signals, where they only count. So it ignores
    a signal to the whole group, while programs that it starts still get the default behaviour.
    """

    def __init__(
        self, children: Sequence[Child], *, kills_orphans: bool = True, echo: float = ECHO_SECONDS
    ) -> None:
        self.children = list(children)
        self.stop_requests = 0
        self._kills_orphans, self._echo = kills_orphans, echo
        self._requested_at, self._tended_at = -math.inf, time.monotonic()
        self._woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in stop_signals():
            signal.signal(number, self._count_request)
        os.register_at_fork(after_in_child=_forget_parents_children)

    def tend(self) -> None:
        """Kill what is stuck, clear up after what has ended, and start what is due."""
        previous, self._tended_at = self._tended_at, time.monotonic()
        # A long gap means that this process was frozen too, which is no fault of its children.
        elapsed = min(self._tended_at - previous, 2 * TICK_SECONDS)
        for child in self.children:
            child.kill_if_stuck(elapsed)
        ended = [child for child in self.children if child.collect()]
        ours = {child.process.pid for child in self.children if child.process}
        if ended and self._kills_orphans:
            process_tree.kill_descendants(sparing=ours)
        process_tree.reap_orphans(sparing=ours)
        for child in self.children:
            child.start_if_due()

    def wait(self, seconds: float = TICK_SECONDS, or_for: socket.socket | None = None) -> bool:
        """Until a signal arrives or a child is due, at the latest. Whether `or_for` can be read."""
        now = time.monotonic()
        due = [child.due_at - now for child in self.children if child.due_at > self._tended_at]
        watched = [self._woken, or_for.fileno()] if or_for else [self._woken]
        ready = select.select(watched, [], [], max(0, min([seconds, *due])))[0]
        if self._woken in ready:
            os.read(self._woken, 4096)
        return or_for is not None and or_for.fileno() in ready

    def run_until_told_to_stop(self) -> None:
        while not self.stop_requests:
            self.tend()
            self.wait()

    def stop(self, leaving: Sequence[Child]) -> None:
        """Wait for these to end, keeping the rest alive. Asked again, it hurries, then kills."""
        for child in leaving:
            child.is_wanted = lambda: False
        passed_on = 0
        while any(child.process for child in leaving):
            if passed_on < self.stop_requests:
                passed_on = self.stop_requests
                for child in leaving:
                    child.send(signal.SIGTERM if passed_on < 3 else signal.SIGKILL)
            self.wait()
            self.tend()

    def _count_request(self, *_: object) -> None:
        if time.monotonic() > self._requested_at + self._echo:
            self.stop_requests += 1
            self._requested_at = time.monotonic()


def _forget_parents_children() -> None:
    with suppress(ValueError):  # Only a main thread may, and another one forks only to exec.
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)


def stop_signals() -> list[signal.Signals]:
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM] + ([] if under_nohup else [signal.SIGHUP])
