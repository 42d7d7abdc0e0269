"""Whether the code that a worker has imported is still what is on the disk.

Comparing every file takes longer than many runs do. So on Linux the kernel is asked to report
changes in their folders, and they are compared only after it has reported one. They are also
compared if that was last done over a second ago, since it reports none that another machine makes
on a shared disk. Where it can't be asked, they are compared before every run.
"""

import os
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

TRUSTED_SECONDS = 1
# A file is written to, has its times set, is moved out or in, is made, or is deleted.
CHANGES = 0x2 | 0x4 | 0x40 | 0x80 | 0x100 | 0x200
EVENT = struct.Struct("iIII")  # The last is the length of the name that follows.


class Stamp(NamedTuple):
    inode: int
    size: int
    changed_ns: int  # Unlike the time of modification, no program can set it back.


def _stamp(path: str) -> Stamp | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return Stamp(status.st_ino, status.st_size, status.st_ctime_ns)


class CodeWatch:
    def __init__(self, folder: str) -> None:
        self._folder, self._began_ns = folder, time.time_ns()
        self._began_in = Path().stat()  # The project may go to another folder as it starts.
        self._stamps: dict[str, Stamp | None] = {}
        self._bytecode: dict[str, str] = {}
        self._modules, self._compared_at = 0, 0.0
        self._changed: list[str] = []
        self._notices = _Notices()

    def has_changed(self) -> bool:
        self.add_new_modules()
        if self._notices.any() or time.monotonic() > self._compared_at + TRUSTED_SECONDS:
            self._compared_at = time.monotonic()
            self._changed += [path for path, was in self._stamps.items() if _stamp(path) != was]
        # Python goes by a file's size and whole seconds, and would take a quick edit for none.
        for path in self._changed:
            with suppress(OSError, KeyError):
                Path(self._bytecode[path]).unlink()
        return bool(self._changed) or self._has_moved()

    def _has_moved(self) -> bool:
        try:
            return not os.path.samestat(os.stat(self._folder), self._began_in)  # noqa: PTH116
        except OSError:
            return True

    def add_new_modules(self) -> None:
        if len(sys.modules) == self._modules:
            return
        self._modules = len(sys.modules)
        for module in list(sys.modules.values()):
            with suppress(AttributeError, KeyError, TypeError):
                names = object.__getattribute__(module, "__dict__")  # It wakes no lazy module.
                if (path := names["__file__"]) and path not in self._stamps:
                    self._add(os.fspath(path), names.get("__cached__"))

    def _add(self, path: str, bytecode: str | None) -> None:
        self._notices.watch(path)
        stamp = self._stamps[path] = _stamp(path)
        if bytecode and bytecode != path:
            self._bytecode[path] = bytecode
        # It may have changed between its import and now.
        if stamp and self._began_ns <= stamp.changed_ns <= time.time_ns():
            self._changed.append(path)


class _Notices:
    """Linux's inotify, on every folder on the way to each file."""

    def __init__(self) -> None:
        self._descriptor = -1
        self._folders: set[str] = set()
        self._names = {b""}  # An event with no name says that some were dropped.
        with suppress(ImportError, OSError, AttributeError):
            import ctypes

            self._libc = ctypes.CDLL(None)
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def watch(self, path: str) -> None:
        folder, name = os.path.split(path)
        self._names.add(os.fsencode(name))
        if self._descriptor < 0 or not name or folder in self._folders:
            return
        self._folders.add(folder)
        watch = self._libc.inotify_add_watch(self._descriptor, os.fsencode(folder), CHANGES)
        if watch < 0 and os.access(folder, os.R_OK):  # The user has no watches left.
            os.close(self._descriptor)
            self._descriptor = -1
        self.watch(folder)

    def any(self) -> bool:
        """Whether a file may have changed since this was last asked."""
        found = False
        try:
            while events := os.read(self._descriptor, 65536):
                end = 0
                while end < len(events):
                    start = end + EVENT.size
                    end = start + EVENT.unpack_from(events, end)[-1]
                    found |= events[start:end].rstrip(b"\0") in self._names
        except BlockingIOError:
            return found
        except OSError:
            self._descriptor = -1
        return True
