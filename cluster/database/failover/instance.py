"""One PostgreSQL under pg_autoctl: all that the witness and a database server have in common."""

import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from psycopg import sql

from cluster.database import launching
from cluster.database.failover.address import Address
from cluster.database.failover.folder import Folder
from cluster.database.failover.programs import pg_autoctl
from cluster.database.launching import NAME
from cluster.database.url import PASSWORD_VARIABLE
from jobs.exceptions import Refusal

REPLICATOR = "pgautofailover_replicator"
# pg_hba.conf. No rule admits the witness's health check, whose password is public. It still
# works: like pg_isready, it takes a refused login as proof that the server is up.
ACCESS_RULES = f"""\
local all {NAME},autoctl_node scram-sha-256
hostssl all {NAME},autoctl_node,{REPLICATOR} all scram-sha-256
hostssl replication {REPLICATOR} all scram-sha-256
"""
EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}
POSTGRES_SETTINGS = {
    **launching.SERVER_SETTINGS,
    "log_connections": "off",
    "log_disconnections": "off",
    "log_filename": "%a.log",  # One for each weekday, so a week is kept.
    "log_truncate_on_rotation": "on",
}


class Instance:
    def __init__(
        self, folder: Folder, programs: Path, address: Address, listen: str, password: str
    ) -> None:
        self.folder, self.programs, self.password = folder, programs, password
        self.address, self.listen = address, listen
        self.local = Address(EVERYWHERE.get(listen, listen), address.port)
        self.pg_autoctl = pg_autoctl(programs)
        folder.create()
        self.data = folder.path / "data"
        self.certificate, self.key = folder.path / "tls.crt", folder.path / "tls.key"
        # For pg_autoctl, in /tmp because a socket's whole path must fit in about 100 bytes.
        self._sockets = tempfile.TemporaryDirectory(prefix="tickwell-", dir="/tmp")
        launching.give_to_server(Path(self._sockets.name))

    def configure(self, settings: Mapping[str, object]) -> None:
        """Write the settings outside the data folder, which is copied whole to the other server."""
        escaped = self.password.replace("\\", "\\\\").replace(":", "\\:")
        passwords, entry = self.folder.path / "passwords", f"*:*:*:*:{escaped}\n"
        if passwords.exists() and self.data.exists() and passwords.read_text() != entry:
            raise Refusal(
                f"{PASSWORD_VARIABLE} is not the one that {self.folder.path} was set up with."
            )
        self.folder.write("passwords", entry)
        self.folder.write("access.conf", ACCESS_RULES)
        places = {
            "hba_file": self.folder.path / "access.conf",
            "ssl_cert_file": self.certificate,
            "ssl_key_file": self.key,
            "unix_socket_directories": self._sockets.name,
        }
        settings = {**POSTGRES_SETTINGS, **places, **settings}
        quoted = {name: str(value).replace("'", "''") for name, value in settings.items()}
        self.folder.write("settings.conf", "".join(f"{n} = '{v}'\n" for n, v in quoted.items()))

    def create_certificate(self) -> None:
        """Make the witness's TLS certificate. The servers get it too, and all verify it."""
        request = ["req", "-x509", "-nodes", "-days", "36500", "-subj", "/CN=tickwell"]
        files = ["-newkey", "rsa:2048", "-keyout", str(self.key), "-out", str(self.certificate)]
        openssl = shutil.which("openssl") or "openssl"
        self._complete([openssl, *request, *files])

    def create_data(self, statements: Sequence[str], source: Path | None = None) -> None:
        """Run initdb in a temporary folder and rename it, so an interruption leaves no half."""
        draft = self.folder.path / "data.new"
        shutil.rmtree(draft, ignore_errors=True)
        if source:
            if subprocess.call(["cp", "-Rp", source, draft]):
                raise Refusal(f"{source} could not be copied to {draft}.")
            self._complete([self.programs / "initdb", "--sync-only", draft])
        else:
            self._complete([self.programs / "initdb", *launching.INITDB_OPTIONS, draft])
        password = sql.Literal(self.password).as_string()
        script = "".join(f"{line.format(password=password)}\n" for line in statements)
        # A failed statement is not logged, since it may hold the password.
        options = ["--exit_on_error=on", "--log_min_error_statement=panic", "--log_statement=none"]
        self._complete(
            [self.programs / "postgres", "--single", "-D", draft, *options, "postgres"], script
        )
        with (draft / "postgresql.conf").open("a") as configuration:
            configuration.write("include '../settings.conf'\n")
        draft.rename(self.data)

    def register(self, kind: str, *options: str) -> None:
        """Can be repeated after an interruption. --hostname keeps it from probing the internet."""
        common = [
            *("--pgctl", str(self.programs / "pg_ctl"), "--pgport", str(self.address.port)),
            *("--hostname", self.address.host, "--listen", self.listen),
            *("--skip-pg-hba", "--ssl-self-signed"),  # Our settings replace both.
        ]
        self._complete([self.pg_autoctl, "create", kind, *common, *options])

    def set(self, name: str, value: object) -> None:
        self._complete([self.pg_autoctl, "config", "set", name, str(value)])

    def start(self) -> subprocess.Popen[bytes]:
        return self._launch([self.pg_autoctl, "run"])

    def _complete(self, command: Sequence[str | Path], script: str = "") -> None:
        process = self._launch(command, subprocess.PIPE)
        try:
            process.communicate(script.encode())
        finally:
            launching.shut_down(process)
        if process.returncode:
            raise launching.failure(f"{Path(command[0]).name} failed", self.folder.log)

    def _launch(
        self, command: Sequence[str | Path], stdin: int = subprocess.DEVNULL
    ) -> subprocess.Popen[bytes]:
        path = self.folder.path
        env = {
            "HOME": path,  # pg_autoctl keeps its configuration and its state under it.
            "XDG_RUNTIME_DIR": path / "run",
            "PGDATA": self.data,
            "PGHOST": self.local.host,
            "PGUSER": NAME,
            "PGPASSFILE": path / "passwords",  # So no password is in a command line or a log.
            "PGSSLMODE": "require",
            "PGSSLROOTCERT": self.certificate,  # With this, `require` verifies the other end.
        }
        with launching.taken_over(path, self.data) as lock:
            with suppress(FileNotFoundError):
                shutil.rmtree(path / "run")  # Stale pid files may name other processes by now.
            launching.make_server_folder(path / "run")
            variables = {name: str(value) for name, value in env.items()}
            return launching.launch(command, self.folder.log, lock, variables, stdin)
