"""Starts PostgreSQL's programs.

They never run as root, only one server at a time uses a folder, and none outlives its starter.
"""

import fcntl
import os
import pwd
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from cluster.database.programs import OLDEST_VERSION, installed_versions
from cluster.node.process_tree import die_with_parent
from jobs.exceptions import Refusal

NAME = "tickwell"  # Of the role and of the database.
FAST_SHUTDOWN = signal.SIGINT
SHUTDOWN_SECONDS = 30
INITDB_OPTIONS = (
    f"--username={NAME}",
    "--auth=reject",
    "--encoding=UTF8",
    "--locale=C",
    f"--lc-ctype={'C.UTF-8' if sys.platform == 'linux' else 'en_US.UTF-8'}",
)
SERVER_SETTINGS = {
    "max_connections": 300,  # Each node takes several.
    "fsync": "on",
    "timezone": "UTC",
    "log_timezone": "UTC",
    "jit": "off",  # Compiling a plan takes longer than any of the engine's statements.
}


def launch(
    command: Sequence[str | Path],
    log: Path,
    lock: int,
    env: Mapping[str, str] | None = None,
    stdin: int = subprocess.DEVNULL,
) -> subprocess.Popen[bytes]:
    """The process ends with the thread that called this."""
    user, parent, as_root = server_user(), os.getpid(), os.geteuid() == 0
    with log.open("a") as output:
        return subprocess.Popen(
            command,
            stdin=stdin,
            stdout=output,
            stderr=output,
            cwd="/",
            env={"PATH": os.defpath, "LC_ALL": "C", **(env or {})},
            pass_fds=[lock],
            user=user.pw_uid if as_root else None,
            group=user.pw_gid if as_root else None,
            extra_groups=[] if as_root else None,
            start_new_session=True,  # Ctrl-C must not reach it before the nodes are done.
            preexec_fn=lambda: die_with_parent(FAST_SHUTDOWN, parent),  # noqa: PLW1509
        )


@contextmanager
def taken_over(folder: Path, data: Path) -> Iterator[int]:
    """Locks the folder, after stopping any earlier server on it. Pass the lock to `launch`.

    Each process of a server inherits the lock on its folder, so the lock is free exactly when
    the last has gone. PostgreSQL's own test goes by the id in postmaster.pid, and takes a zombie,
    or another process that now has that id, for a live server.
    """
    pid_file = data / "postmaster.pid"
    deadline = time.monotonic() + SHUTDOWN_SECONDS
    lock = os.open(folder, os.O_RDONLY)
    try:
        while not try_lock(lock):
            if time.monotonic() > deadline:
                raise Refusal(f"Processes of an earlier PostgreSQL are still using {data}.")
            with suppress(FileNotFoundError, ValueError, psutil.Error):
                earlier = psutil.Process(int(pid_file.read_text().partition("\n")[0]))
                if earlier.name() == "postgres":
                    earlier.send_signal(FAST_SHUTDOWN)
            time.sleep(0.05)
        pid_file.unlink(missing_ok=True)
        yield lock
    finally:
        os.close(lock)


def shut_down(process: subprocess.Popen[bytes]) -> None:
    process.send_signal(FAST_SHUTDOWN)
    try:
        process.wait(SHUTDOWN_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def programs_for(data: Path) -> Path:
    """The folder of the version that made the data, or of the newest if there is none yet."""
    versions = installed_versions()
    if data.exists():
        needed = version_of(data)
        if needed not in versions:
            raise Refusal(f"{data} needs PostgreSQL {needed}, which is not installed.")
        return versions[needed]
    if not versions:
        raise Refusal(
            f"The server programs of PostgreSQL {OLDEST_VERSION} or later are not installed. "
            "Install them (apt install postgresql, brew install postgresql@17) "
            "or set DATABASE_URL."
        )
    return versions[max(versions)]


def version_of(data: Path) -> int:
    return int((data / "PG_VERSION").read_text())


def failure(what: str, log: Path) -> Refusal:
    last_lines = log.read_text(errors="replace").splitlines()[-5:]
    return Refusal("\n".join([f"{what}. {log} ends:", *last_lines]))


def server_user() -> pwd.struct_passwd:
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return pwd.getpwuid(os.geteuid())
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


def give_to_server(path: Path | int) -> None:
    if os.geteuid() == 0:
        user = server_user()
        os.chown(path, user.pw_uid, user.pw_gid)


def make_server_folder(folder: Path) -> None:
    folder.mkdir(mode=0o700)
    give_to_server(folder)


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
