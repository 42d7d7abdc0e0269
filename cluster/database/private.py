"""The PostgreSQL that Tickwell runs for itself when it is given no other."""

import fcntl
import os
import pwd
import secrets
import shutil
import stat
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Self
from urllib.parse import quote, urlencode

import psycopg

from cluster.database.launching import (
    INITDB_OPTIONS,
    NAME,
    SERVER_SETTINGS,
    failure,
    launch,
    make_server_folder,
    programs_for,
    server_user,
    shut_down,
    taken_over,
    try_lock,
)
from jobs.exceptions import Refusal

PORT = 5432  # Only part of the socket's name: the server opens no TCP port.


class PrivateDatabase:
    """A server that keeps its data in `home` and ends with the thread that started it."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.data = home / "database"
        self.adopted = home / "database.adopted"
        self.log = home / "database.log"
        self.process: subprocess.Popen[bytes] | None = None
        self._socket_folder_file = home / "database.socket"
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
            place["requirepeer"] = server_user().pw_name
        return f"postgresql://{NAME}@/{NAME}?{urlencode(place, quote_via=quote)}"

    def start(self) -> subprocess.Popen[bytes]:
        """Returns once the server takes connections. Also revives one that has died."""
        self._lock_home()
        try:
            if self.adopted.exists():
                raise Refusal(
                    f"The private database in {self.home} was adopted by `tickwell db serve`. "
                    "Set DATABASE_URL to what `tickwell db status` prints."
                )
            if not self.data.exists():
                self._create_data()
            self._prepare_socket_folder()
            self._admit_only_this_user()
            options = SERVER_SETTINGS | {
                "listen_addresses": "",
                "port": PORT,
                "unix_socket_directories": self._socket_folder,
            }
            arguments = [f"--{name}={value}" for name, value in options.items()]
            self.process = self._launch("postgres", self.data, arguments)
            self._await_connections(self.process)
        except BaseException:
            self.stop()
            raise
        return self.process

    def stop(self) -> None:
        if self.process:
            shut_down(self.process)
            with suppress(OSError):
                self._remove_socket()
                self._socket_folder.rmdir()
            self.process = None
        if self._home_lock:
            fcntl.flock(self._home_lock, fcntl.LOCK_UN)  # Closing is not enough after a fork.
            self._home_lock.close()
            self._home_lock = None

    def hand_over(self) -> Path:
        """Renames the data's folder for `tickwell db serve` to adopt, and gives its new path.

        `start` refuses from then on: with both databases running, every job would fire twice.
        """
        if not self.adopted.exists():
            if not self.data.exists():
                raise Refusal(f"There is no private database in {self.home} to adopt.")
            self._lock_home()
            try:
                with taken_over(self.data, self.data):
                    self.data.rename(self.adopted)
            finally:
                self.stop()
        return self.adopted

    @property
    def _socket_folder(self) -> Path:
        try:
            return Path(self._socket_folder_file.read_text())
        except OSError:
            return self.home  # Not started yet. No server listens here, so connecting fails.

    def _lock_home(self) -> None:
        if self._home_lock:
            return
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (self.home / "database.lock").open("w")
        if not try_lock(lock.fileno()):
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
        make_server_folder(draft)
        if self._launch("initdb", draft, INITDB_OPTIONS).wait():
            raise failure("The private database could not be created", self.log)
        draft.rename(self.data)

    def _prepare_socket_folder(self) -> None:
        """In /tmp, because a socket's whole path must fit in about 100 bytes."""
        folder = self._socket_folder
        if folder != self.home and _is_closed_to_others(folder):
            return
        if folder == self.home or os.path.lexists(folder):
            folder = Path("/tmp", f"tickwell-{secrets.token_hex(6)}")
        make_server_folder(folder)
        draft = self._socket_folder_file.with_suffix(".draft")
        draft.write_text(str(folder))
        draft.replace(self._socket_folder_file)

    def _admit_only_this_user(self) -> None:
        user = pwd.getpwuid(os.geteuid()).pw_name
        (self.data / "pg_hba.conf").write_text(f"local all {NAME} peer map=owner\n")
        (self.data / "pg_ident.conf").write_text(f'owner "{user}" {NAME}\n')

    def _launch(
        self, program: str, data: Path, arguments: Sequence[str]
    ) -> subprocess.Popen[bytes]:
        path = programs_for(self.data) / program
        with taken_over(data, data) as folder:
            if data == self.data:
                self._remove_socket()
            # Under root, the server's user may not be allowed through the folders above the data.
            # It can still reach it through the descriptor that it inherits.
            is_closed = os.geteuid() == 0 and sys.platform == "linux"
            place = f"/proc/self/fd/{folder}" if is_closed else data
            return launch([path, "-D", place, *arguments], self.log, folder)

    def _remove_socket(self) -> None:
        for name in (f".s.PGSQL.{PORT}", f".s.PGSQL.{PORT}.lock"):
            (self._socket_folder / name).unlink(missing_ok=True)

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
        raise failure("The private database did not start", self.log)


def _is_closed_to_others(folder: Path) -> bool:
    try:
        status = folder.lstat()
    except FileNotFoundError:
        return False
    return status.st_uid == server_user().pw_uid and status.st_mode == stat.S_IFDIR | 0o700
