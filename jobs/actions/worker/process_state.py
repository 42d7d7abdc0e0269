"""What a function can leave behind in its worker, where the next job would meet it.

A worker whose state a run has changed is replaced, and not put back as it was. Some changes can't
be undone, such as a thread or a lowered limit. Others were made by a module as it was imported, and
it would miss them in its next run. A new worker is right in every case.

This runs after every function, so every system call counts.
"""

import _signal  # type: ignore[import-not-found]
import asyncio
import decimal
import faulthandler
import gc
import locale
import logging
import os
import random
import resource
import signal
import socket
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable
from typing import Any

SIGNALS = sorted(map(int, signal.valid_signals()))
TIMERS = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)
LIMITS = [
    getattr(resource, f"RLIMIT_{name}")
    for name in ("AS", "CPU", "DATA", "FSIZE", "NOFILE", "NPROC")
]
PROCESSES = "processes"
GENERATOR: Any = random._inst  # The one behind the module's functions.


class ProcessState:
    def __init__(self, more_looks: dict[str, Callable[[], object]]) -> None:
        looks = LOOKS | {"logging": _Logging().look} | more_looks
        self._at_start = [(name, look, look()) for name, look in looks.items()]
        self._descriptors = [os.dup(number) for number in range(3)]
        self._spare_number = object()

    def reset(self) -> None:
        """Put back what ordinary use changes, or is quicker to put back than to compare."""
        for number, copy in enumerate(self._descriptors):
            os.dup2(copy, number)
        os.set_blocking(1, True)
        if sys.version_info < (3, 14):
            asyncio.set_event_loop_policy(None)
        else:
            asyncio.set_event_loop(None)
        faulthandler.cancel_dump_traceback_later()
        # A run's `random.seed` must not decide the next run's numbers, but to seed anew is slow.
        # `gauss` keeps a spare number, which `seed` clears: while it is there, no run has seeded.
        if GENERATOR.gauss_next is not self._spare_number:
            random.seed(int.from_bytes(os.urandom(16), "big"))
            random.gauss(0, 1)
            self._spare_number = GENERATOR.gauss_next
        tempfile.tempdir = None

    def changes(self) -> list[str]:
        changed = []
        for name, look, at_start in self._at_start:
            try:
                if look() != at_start:
                    changed.append(name)
            except Exception:  # It was closed, or replaced by something else entirely.
                changed.append(name)
        return changed


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _folder() -> str | None:
    try:
        return os.getcwd()  # noqa: PTH109
    except FileNotFoundError:  # A deploy may have removed the node's folder.
        return None


def _umask() -> int:
    os.umask(mask := os.umask(0o077))
    return mask


def _streams() -> object:
    return [
        (stream, stream.closed, stream.encoding, stream.errors, stream.write_through)  # type: ignore[union-attr]
        for stream in (sys.stdin, sys.stdout, sys.stderr)
    ]


def _signals() -> object:
    """`signal` wraps each answer in an enum, which takes twenty times as long."""
    handlers = list(map(_signal.getsignal, SIGNALS))
    return handlers, _signal.pthread_sigmask(signal.SIG_BLOCK, ()), signal.set_wakeup_fd(-1)


class _Logging:
    """Importing a library adds loggers with a level or a NullHandler, which harm nobody."""

    def __init__(self) -> None:
        self._made: list[object] | None = None
        self._named: object = None

    def look(self) -> object:
        # There are hundreds of loggers, so they are gone through only after a handler is made.
        if (made := logging._handlerList) != self._made:  # type: ignore[attr-defined]
            self._made, self._named = made[:], self._named_loggers()
        root = logging.root
        handlers = [(each, each.level, each.formatter, each.filters[:]) for each in root.handlers]
        return root.level, root.manager.disable, handlers, self._named

    def _named_loggers(self) -> object:
        return {
            logger: (handlers, logger.disabled)
            for logger in logging.root.manager.loggerDict.values()
            if isinstance(logger, logging.Logger)
            and (
                (handlers := [h for h in logger.handlers if type(h) is not logging.NullHandler])
                or logger.disabled
            )
        }


def _interpreter() -> object:
    numbers = decimal.getcontext()
    return (
        (sys.getrecursionlimit(), sys.gettrace(), sys.getprofile(), gc.isenabled()),
        (socket.getdefaulttimeout(), locale.setlocale(locale.LC_ALL)),
        (numbers.prec, numbers.rounding),
        [rule for rule in warnings.filters if rule[0] == "error"],
    )


LOOKS: dict[str, Callable[[], object]] = {
    "timers": lambda: list(map(signal.getitimer, TIMERS)),
    "signals": _signals,
    "threads": threading.active_count,
    PROCESSES: _has_children,
    "standard streams": _streams,
    "folder": _folder,
    "umask": _umask,
    "limits": lambda: (list(map(resource.getrlimit, LIMITS)), os.getpriority(os.PRIO_PROCESS, 0)),
    "user": lambda: (os.geteuid(), os.getegid()),
    "sys.path or sys.argv": lambda: (sys.path[:], sys.argv[:]),
    "interpreter settings": _interpreter,
}
