"""How a machine knows about its own nodes, with no database.

Each start of a node locks a new file in its home. Its forks share the lock, and the kernel frees it
when the last of them ends. The supervisor keeps moving the file's time into the future, so a locked
file whose time has passed belongs to a node that hangs. The file is empty, so that a full disk does
not make a healthy node look unwell.
"""

import fcntl
import hashlib
import logging
import os
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self
from uuid import uuid4

import psutil

log = logging.getLogger(__name__)

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
FOLDER = "nodes"
KEPT_SECONDS = 24 * 3600  # After a crash.


class Start(NamedTuple):
    """What a lock file says about one start of a node."""

    path: Path
    identity: str
    is_running: bool
    overdue_seconds: float  # Above 0 if it should have shown a sign of life by now.


class LockFile:
    def __init__(self, home: Path, name: str) -> None:
        self._home = home
        self._path = home / FOLDER / f"{_prefix(name)}-{uuid4().hex}.lock"
        self._descriptor: int | None = None
        self.identity = ""  # Until it holds the lock.

    def __enter__(self) -> Self:
        try:
            self._create()
            for start in starts(self._home):
                if not start.is_running and start.overdue_seconds > KEPT_SECONDS:
                    start.path.unlink(missing_ok=True)
        except OSError as error:  # A node can work with no home.
            log.warning("can't keep a lock file, which `health --local` needs: %s", error)
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._path.unlink()

    def expect_next_sign_within(self, seconds: float) -> None:
        if self._descriptor is not None:
            with suppress(OSError):
                os.utime(self._descriptor, (time.time(), time.time() + seconds))

    def _create(self) -> None:
        """It gets its name only once it is locked, so that it is never seen free too early."""
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = self._path.with_suffix(".draft")
        self._descriptor = os.open(draft, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
            self.expect_next_sign_within(1)
            draft.rename(self._path)
            self.identity = _identity(self._path, os.fstat(self._descriptor))
        finally:
            draft.unlink(missing_ok=True)


def starts(home: Path, name: str | None = None) -> Iterator[Start]:
    """In this home, of one node or of all. Those that stopped cleanly have left no file."""
    with suppress(FileNotFoundError):
        for path in (home / FOLDER).iterdir():
            if path.match(f"{_prefix(name) if name else '*'}-*.lock"):
                with suppress(FileNotFoundError):
                    yield _look_at(path)


def _look_at(path: Path) -> Start:
    with path.open("rb") as file:
        try:
            # Shared, so that two who look at once do not take each other for the node.
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            is_running = False
        except BlockingIOError:
            is_running = True
        status = os.fstat(file.fileno())
    return Start(path, _identity(path, status), is_running, time.time() - status.st_mtime)


def _identity(path: Path, status: os.stat_result) -> str:
    """The same only for this very file, under this very kernel.

    A copy of the home, or the home as another machine mounts it, can have a free lock while the
    node lives.
    """
    try:
        boot = BOOT_ID.read_text().strip()
    except OSError:  # Outside Linux.
        boot = f"{socket.gethostname()} {psutil.boot_time()}"
    return f"{path.stem} {status.st_dev}:{status.st_ino} {boot}"


def _prefix(name: str) -> str:
    """A node's name can be too long for a file's."""
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16]
