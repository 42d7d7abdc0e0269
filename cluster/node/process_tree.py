"""Ties processes to their ancestors, so that nothing outlives what started it."""

import ctypes
import os
import sys
import time
from collections.abc import Collection
from contextlib import suppress

import psutil

PR_SET_PDEATHSIG = 1
PR_SET_NAME = 15
PR_SET_CHILD_SUBREAPER = 36

# Loaded now, because loading a library between fork and exec can deadlock.
_libc = ctypes.CDLL(None, use_errno=True)


def adopt_orphans() -> None:
    """Become the parent of any descendant whose own parent dies. The caller must reap them."""
    _prctl(PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent(signal: int, parent: int | None = None) -> None:
    """Receive `signal` when the parent dies, or at once if it is no longer `parent`.

    The kernel watches the thread that forked, so fork from one that lasts.
    """
    _prctl(PR_SET_PDEATHSIG, signal)
    if parent is not None and os.getppid() != parent:
        os.kill(os.getpid(), signal)


def rename(role: str) -> None:
    """For `ps` and `top`, which would otherwise show a node's processes under one name."""
    name = ctypes.create_string_buffer(f"tw:{role}".encode())
    _prctl(PR_SET_NAME, ctypes.addressof(name))


def reap_orphans(sparing: Collection[int]) -> None:
    """Collect adopted processes that have exited. The exits of `sparing` are the caller's."""
    peek = os.WEXITED | os.WNOHANG | os.WNOWAIT
    with suppress(ChildProcessError):
        while sys.platform == "linux" and (exited := os.waitid(os.P_ALL, 0, peek)):
            if exited.si_pid in sparing:
                return
            os.waitpid(exited.si_pid, 0)


def kill_descendants(sparing: Collection[int] = ()) -> None:
    """Kill and reap every descendant but these children and theirs, even if forked meanwhile.

    Only after `adopt_orphans` does that cover the ones whose parent has already gone.
    """
    out_of_reach: set[psutil.Process] = set()
    while descendants := _descendants(sparing) - out_of_reach:
        for process in descendants:
            try:
                process.kill()
            except psutil.NoSuchProcess:
                continue
            except psutil.AccessDenied:  # It became another user, through sudo for example.
                out_of_reach.add(process)
        time.sleep(0.005)
        for process in descendants:
            with suppress(psutil.NoSuchProcess, ChildProcessError):
                if any(parent in out_of_reach for parent in process.parents()):
                    out_of_reach.add(process)  # Its zombie is not ours to reap.
                os.waitpid(process.pid, os.WNOHANG)


def _descendants(sparing: Collection[int]) -> set[psutil.Process]:
    found = set()
    for child in psutil.Process().children():
        if child.pid not in sparing:
            with suppress(psutil.NoSuchProcess):
                found |= {child, *child.children(recursive=True)}
    return found


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux" and _libc.prctl(option, ctypes.c_ulong(value), 0, 0, 0):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
