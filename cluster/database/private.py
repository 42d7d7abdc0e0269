"""The PostgreSQL that Tickwell runs for itself when it is given no other."""

import fcntl
import os
import pwd
import secrets
import shutil
import signal
import stat
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Self
from urllib.parse import quote, urlencode

import psutil
import psycopg

from cluster.database.programs import OLDEST_VERSION, installed_versions
from cluster.lineage import die_with_parent
from jobs.problems import Refusal

NAME = "tickwell"  # Of the role and of the database.
PORT = 5432  # Only part of the socket's name: the server opens no TCP port.
FAST_SHUTDOWN = signal.SIGINT
SHUTDOWN_SECONDS = 30
SERVER_SETTINGS = {
    "listen_addresses": "",
    "port": PORT,
    "max_connections": 300,  # Each node takes several.
    "fsync": "on",
    "timezone": "UTC",
    "log_timezone": "UTC",
    "jit": "off",  # Compiling a plan takes longer than any of the engine's statements.
}


class PrivateDatabase:
    """A server that keeps its data in `home` and ends with the thread that started it."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.data = home / "database"
        self.log = home / "database.log"
        self.process: subprocess.Popen[bytes] | None = None
        self._socket_note = home / "database.socket"
        self._home_lock: IO[str] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def url(self) -> str:
        """Known from the first start on, and the same after a restart."""
        place = {"host": self._socket_folder, "port": PORT}
        if place["host"] != self.home:
            # Anyone can recreate a folder in /tmp after a reboot, so ask who is listening.
            place["requirepeer"] = _server_user().pw_name
        return f"postgresql://{NAME}@/{NAME}?{urlencode(place, quote_via=quote)}"

    def start(self) -> subprocess.Popen[bytes]:
        """Returns once the server takes connections. Also revives one that has died."""
        self._lock_home()
        try:
            if not self.data.exists():
                self._create_data()
            self._prepare_socket_folder()
            self._admit_only_this_user()
            options = SERVER_SETTINGS | {"unix_socket_directories": self._socket_folder}
            arguments = [f"--{name}={value}" for name, value in options.items()]
            self.process = self._launch("postgres", self.data, arguments)
            self._await_connections(self.process)
        except BaseException:
            self.stop()
            raise
        return self.process

    def stop(self) -> None:
        if self.process:
            self.process.send_signal(FAST_SHUTDOWN)
            try:
                self.process.wait(SHUTDOWN_SECONDS)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()
            with suppress(OSError):
                self._remove_socket()
                self._socket_folder.rmdir()
            self.process = None
        if self._home_lock:
            fcntl.flock(self._home_lock, fcntl.LOCK_UN)  # A fork may share it.
            self._home_lock.close()
            self._home_lock = None

    @property
    def _socket_folder(self) -> Path:
        try:
            return Path(self._socket_note.read_text())
        except OSError:
            return self.home  # No server ever listens there.

    def _lock_home(self) -> None:
        if self._home_lock:
            return
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (self.home / "database.lock").open("w")
        if not _try_lock(lock.fileno()):
            lock.close()
            raise Refusal(
                f"Another `tickwell up` is using {self.home}. "
                "Stop it, or set TICKWELL_HOME to another folder."
            )
        self._home_lock = lock

    def _create_data(self) -> None:
        """Built aside and then renamed, so that an interruption leaves no half of a database."""
        draft = self.home / "database.new"
        shutil.rmtree(draft, ignore_errors=True)
        _make_server_folder(draft)
        letters = "C.UTF-8" if sys.platform == "linux" else "en_US.UTF-8"
        options = [f"--username={NAME}", "--auth=reject", "--encoding=UTF8", "--locale=C"]
        if self._launch("initdb", draft, [*options, f"--lc-ctype={letters}"]).wait():
            raise self._failure("could not be created")
        draft.rename(self.data)

    def _prepare_socket_folder(self) -> None:
        """In /tmp, because a socket's whole path must fit in about 100 bytes."""
        folder = self._socket_folder
        if folder != self.home and _is_closed_to_others(folder):
            return
        if folder == self.home or os.path.lexists(folder):
            folder = Path("/tmp", f"tickwell-{secrets.token_hex(6)}")
        _make_server_folder(folder)
        draft = self._socket_note.with_suffix(".draft")
        draft.write_text(str(folder))
        draft.replace(self._socket_note)

    def _admit_only_this_user(self) -> None:
        user = pwd.getpwuid(os.geteuid()).pw_name
        (self.data / "pg_hba.conf").write_text(f"local all {NAME} peer map=owner\n")
        (self.data / "pg_ident.conf").write_text(f'owner "{user}" {NAME}\n')

    def _launch(self, program: str, data: Path, arguments: list[str]) -> subprocess.Popen[bytes]:
        path, user, parent = self._programs() / program, _server_user(), os.getpid()
        as_root = os.geteuid() == 0
        folder = os.open(data, os.O_RDONLY)
        try:
            self._take_over(folder, data)
            # Root's folders are closed to the server's user, but an open one needs no path.
            place = f"/proc/self/fd/{folder}" if as_root and sys.platform == "linux" else data
            with self.log.open("a") as log:
                return subprocess.Popen(
                    [path, "-D", place, *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd="/",
                    env={"PATH": os.defpath, "LC_ALL": "C"},
                    pass_fds=[folder],
                    user=user.pw_uid if as_root else None,
                    group=user.pw_gid if as_root else None,
                    extra_groups=[] if as_root else None,
                    start_new_session=True,  # Ctrl-C must not reach it before the nodes are done.
                    preexec_fn=lambda: die_with_parent(FAST_SHUTDOWN, parent),  # noqa: PLW1509
                )
        finally:
            os.close(folder)

    def _take_over(self, folder: int, data: Path) -> None:
        """Clear what a killed server or owner left.

        Each process of a server inherits the lock on its folder, so the lock is free exactly when
        the last has gone. PostgreSQL's own test, by process id, is fooled by reuse and by zombies.
        """
        pid_file = data / "postmaster.pid"
        deadline = time.monotonic() + SHUTDOWN_SECONDS
        while not _try_lock(folder):
            if time.monotonic() > deadline:
                raise Refusal(f"Processes of an earlier PostgreSQL are still using {data}.")
            with suppress(FileNotFoundError, ValueError, psutil.Error):
                earlier = psutil.Process(int(pid_file.read_text().partition("\n")[0]))
                if earlier.name() == "postgres":
                    earlier.send_signal(FAST_SHUTDOWN)
            time.sleep(0.05)
        pid_file.unlink(missing_ok=True)
        if data == self.data:
            self._remove_socket()

    def _remove_socket(self) -> None:
        for name in (f".s.PGSQL.{PORT}", f".s.PGSQL.{PORT}.lock"):
            (self._socket_folder / name).unlink(missing_ok=True)

    def _programs(self) -> Path:
        versions = installed_versions()
        if self.data.exists():
            needed = int((self.data / "PG_VERSION").read_text())
            if needed not in versions:
                raise Refusal(f"{self.data} needs PostgreSQL {needed}, which is not installed.")
            return versions[needed]
        if not versions:
            raise Refusal(
                f"The server programs of PostgreSQL {OLDEST_VERSION} or later are not installed. "
                "Install them (apt install postgresql, brew install postgresql@17) "
                "or set DATABASE_URL."
            )
        return versions[max(versions)]

    def _await_connections(self, server: subprocess.Popen[bytes]) -> None:
        """With no deadline, because recovery after a crash takes as long as it takes."""
        while server.poll() is None:
            with (
                suppress(psycopg.OperationalError),
                psycopg.connect(self.url, dbname="postgres", autocommit=True) as connection,
            ):
                known = connection.execute("SELECT FROM pg_database WHERE datname = %s", [NAME])
                if not known.rowcount:
                    connection.execute(f"CREATE DATABASE {NAME}")
                return
            time.sleep(0.02)
        raise self._failure("did not start")

    def _failure(self, what: str) -> Refusal:
        last_lines = self.log.read_text(errors="replace").splitlines()[-5:]
        return Refusal("\n".join([f"The private database {what}. {self.log} ends:", *last_lines]))


def _server_user() -> pwd.struct_passwd:
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return pwd.getpwuid(os.geteuid())
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


def _make_server_folder(folder: Path) -> None:
    folder.mkdir(mode=0o700)
    if os.geteuid() == 0:
        user = _server_user()
        os.chown(folder, user.pw_uid, user.pw_gid)


def _is_closed_to_others(folder: Path) -> bool:
    try:
        status = folder.lstat()
    except FileNotFoundError:
        return False
    return status.st_uid == _server_user().pw_uid and status.st_mode == stat.S_IFDIR | 0o700


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
