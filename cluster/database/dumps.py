"""Runs PostgreSQL's own pg_dump, pg_restore and psql on the database that Django is set to use."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from django.db import connection
from psycopg.conninfo import make_conninfo

from cluster.database.base import PSYCOPG_OPTIONS
from cluster.database.programs import versions_of
from jobs.exceptions import Refusal

Command = list[str | Path]
Report = Callable[[int], None]  # Is told how many tables have been begun.

DUMPING = b"pg_dump: dumping contents of table"
COMPLAINT = re.compile(r"(?im)^(\S+ )?(error|detail|hint|fatal): .*")
# An entry of `pg_restore --list --verbose`.
ENTRY = re.compile(
    r"(?m)^(?P<id>\d+); \d+ \d+ "
    r"((?P<kind>TABLE|(MATERIALIZED )?VIEW|FUNCTION|PROCEDURE) (?!DATA |ATTACH )"
    r"(?P<schema>\S+) (?P<name>[^ (]+))?.*(\n;\tdepends on:(?P<needs>.*))?"
)
VIEWS = ("VIEW", "MATERIALIZED VIEW")
FUNCTIONS = """
SELECT proname FROM pg_proc JOIN pg_namespace its ON its.oid = pronamespace WHERE nspname = %s
"""
LOADING = b"\n-- Data for Name: "
# pg_restore 17 writes this for any server, and an older one does not know it.
NEWER_SETTING = b"\nSET transaction_timeout = 0;"
CHUNK = 2**20
LEFT_OUT = ("owner", "privileges", "comments", "tablespaces", "publications", "subscriptions")


def dump(file: Path, leave_out_schemas: str, report: Report) -> None:
    """The file appears only when it is whole, and only its owner can read it."""
    server = connection.connection.info.server_version // 10_000
    if not (able := {n: path for n, path in versions_of("pg_dump").items() if n >= server}):
        raise _not_installed(f"pg_dump {server} or later")
    options = ["--format=custom", "--verbose", f"--exclude-schema={leave_out_schemas}"]
    with (
        _replacing(file) as draft,
        _connected([able[min(able)], *options], stdout=draft, stderr=subprocess.PIPE) as run,
    ):
        assert run.stderr
        said = b""
        for line in run.stderr:
            said += line
            report(said.count(DUMPING))
        if run.wait():
            raise _failure("pg_dump failed", said)


class Archive:
    """A dump in any format that pg_restore reads."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        path.stat()  # For its error, which names the cause.

    @cached_property
    def _pg_restore(self) -> Path:
        return _newest("pg_restore")

    @cached_property
    def _entries(self) -> list[re.Match[str]]:
        return list(ENTRY.finditer(self._read("--list", "--verbose")))

    def names(self, schema: str, *kinds: str) -> list[str]:
        return [e["name"] for e in self._entries if e["schema"] == schema and e["kind"] in kinds]

    def rows_of(self, table: str) -> str:
        """As SQL."""
        return self._read("--data-only", f"--table={table}", "--file=-")

    def _read(self, *options: str) -> str:
        command: Command = [self._pg_restore, *options, self.path]
        done = subprocess.run(command, capture_output=True, env=_environment(), check=False)
        if done.returncode:
            raise _failure(f"{self.path} can't be read as a backup", done.stderr)
        return done.stdout.decode(errors="replace")

    def load(self, schema: str, before: str, after: str, report: Report) -> None:
        """One transaction runs `before`, the dump of this schema and `after`, or changes nothing.

        psql's own --single-transaction would commit a script that had been cut short.
        """
        options = [f"--schema={schema}", "--file=-", *(f"--no-{each}" for each in LEFT_OUT)]
        write: Command = [_newest("psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1"]
        with (
            tempfile.TemporaryFile() as said,
            _private_file(self._contents_to_load(schema)) as contents,
            _started(
                [self._pg_restore, *options, f"--use-list={contents}", self.path],
                stdout=subprocess.PIPE,
                stderr=said,
            ) as reader,
            _connected(
                write, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=said
            ) as psql,
        ):
            assert reader.stdout
            assert psql.stdin
            with suppress(BrokenPipeError), psql.stdin as script:
                script.write(f"BEGIN; SET LOCAL client_min_messages = error; {before};\n".encode())
                _pass_on(reader.stdout, script, report)
                if not reader.wait():
                    script.write(f"\nRESET ALL; {after}; COMMIT;\n".encode())
            if psql.wait() or reader.wait():
                said.seek(0)
                raise _failure("The restore failed, and changed nothing", said.read())

    def _contents_to_load(self, schema: str) -> str:
        """Tickwell has no view or function, and someone else's must not fail a restore.

        A view may read tables that are not loaded. A function may be there already.
        """
        with connection.cursor() as cursor:
            cursor.execute(FUNCTIONS, [schema])
            present = {name for (name,) in cursor}
        views, kept = {entry["id"] for entry in self._entries if entry["kind"] in VIEWS}, []
        for entry in self._entries:
            is_of_a_view = views & {entry["id"], *(entry["needs"] or "").split()}
            is_there = entry["kind"] in ("FUNCTION", "PROCEDURE") and entry["name"] in present
            if not (is_of_a_view or is_there):
                kept.append(f"{entry['id']}\n")
        return "".join(kept)


def _pass_on(source: IO[bytes], script: IO[bytes], report: Report) -> None:
    chunk, tables = source.read(CHUNK).replace(NEWER_SETTING, b"", 1), 0
    while chunk:
        script.write(chunk)
        report(tables := tables + chunk.count(LOADING))
        chunk = source.read(CHUNK)


@contextmanager
def _replacing(file: Path) -> Iterator[IO[bytes]]:
    try:
        descriptor, name = tempfile.mkstemp(".draft", f".{file.name}.", file.parent)
    except OSError as error:
        raise Refusal(f"Can't write in {file.parent}: {error.strerror}.") from None
    try:
        with os.fdopen(descriptor, "wb") as draft:
            yield draft
            os.fsync(draft)
        Path(name).replace(file)
    finally:
        Path(name).unlink(missing_ok=True)


@contextmanager
def _private_file(text: str) -> Iterator[str]:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        yield file.name


@contextmanager
def _started(
    command: Command, variables: dict[str, str] | None = None, **streams: Any
) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, env=_environment() | (variables or {}), **streams) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def _connected(command: Command, **streams: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Passwords are kept off the command line, which anyone on the machine can read."""
    given = {
        k: v for k, v in connection.get_connection_params().items() if k not in PSYCOPG_OPTIONS
    }
    # Under the nodes' own name, the leader would end it whenever a slow disk held it up.
    given["application_name"] = "pg_dump or restore, for Tickwell"
    variables = {"PGPASSWORD": given.pop("password")} if "password" in given else {}
    with ExitStack() as stack:
        if key_password := given.pop("sslpassword", ""):  # libpq has no variable for this one.
            if "service" in given or os.environ.get("PGSERVICE"):
                raise Refusal("For this command, put sslpassword in the service's file.")
            services = stack.enter_context(_private_file(f"[own]\nsslpassword={key_password}\n"))
            variables |= {"PGSERVICEFILE": services, "PGSERVICE": "own"}
        database = ["--no-password", f"--dbname={make_conninfo(**given)}"]
        yield stack.enter_context(_started([*command, *database], variables, **streams))


def _environment() -> dict[str, str]:
    """In English, since what the programs say is read here."""
    return {**os.environ, "LC_ALL": "C"}


def _newest(program: str) -> Path:
    if not (versions := versions_of(program)):
        raise _not_installed(program)
    return versions[max(versions)]


def _not_installed(program: str) -> Refusal:
    return Refusal(f"This needs {program}, which comes with PostgreSQL's client programs.")


def _failure(what: str, said: bytes) -> Refusal:
    text = said.decode(errors="replace")
    complaints = [found[0] for found in COMPLAINT.finditer(text)] or text.splitlines()[-3:]
    return Refusal("\n".join([f"{what}:", *complaints[:6]]))
