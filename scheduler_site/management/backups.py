"""What `backup` and `restore` do around PostgreSQL's programs.

A restore first moves the present tables to a schema of their own, in the transaction that loads the
backup. They are dropped only once the backup has been migrated and paused, and otherwise put back.
"""

import os
import re
import signal
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, OperationalError, connection, transaction
from psycopg.sql import Identifier

from cluster.database import dumps
from cluster.database.private import PrivateDatabase
from cluster.database.url import database_settings
from cluster.restores import origin
from jobs.exceptions import Refusal
from jobs.management.progress import Work
from jobs.management.terminal import warn
from jobs.models import Job, Secret
from jobs.models.secret import cluster_keys
from jobs.queries.held import all_held
from scheduler_site.configuration import environment
from scheduler_site.management import preflight
from scheduler_site.management.commands.migrate import one_at_a_time
from scheduler_site.models import KeyFingerprint

SET_ASIDE = "tickwell_before_restore_"
LOCK_SECONDS = 30
# No lease of the backup may hold, or a node that is running could claim before it has noticed.
AS_A_COPY = f"{origin.CREATE_AS_COPY} UPDATE cluster_node SET expires_at = least(expires_at, now())"


def back_up(file: Path, work: Work) -> None:
    """It needs no key, and works on the tables of an older version too."""
    _refuse_a_remote_cluster()
    with _tidy_when_stopped(), _database(may_create=False):
        if preflight.FIRST_MIGRATION in preflight.missing_migrations():
            raise Refusal("There is nothing to back up: the database has no tables of Tickwell's.")
        _refuse_a_pooler()
        work.total = len(connection.introspection.table_names())
        with one_at_a_time():  # Half of a migration could not be restored.
            dumps.dump(file, f"{SET_ASIDE}*", partial(setattr, work, "done"))


def restore(file: Path, replace: bool, replace_key: bool, work: Work) -> int:
    """Gives how many runs are held."""
    _refuse_a_remote_cluster()
    archive = dumps.Archive(file)
    _require_key(archive, replace_key)
    with _tidy_when_stopped(), _database(may_create=True):
        if not (environment.database_url() or environment.secret_key()):
            settings.SECRET_KEY = environment.generate_secret_key()
        preflight.missing_migrations()  # It refuses another project's database.
        schema = _ask("SELECT current_schema()")
        if KeyFingerprint._meta.db_table not in (theirs := archive.names(schema, "TABLE")):
            raise Refusal(f"{file} does not have Tickwell's tables in the schema {schema}.")
        names = {*theirs, *connection.introspection.django_table_names(), origin.TABLE}
        aside = f"{SET_ASIDE}{datetime.now(UTC):%Y%m%d_%H%M%S_%f}"
        with one_at_a_time():
            old = _present(names)
            work_of_people = (Job.with_deleted, Secret.objects)
            if not replace and any(
                rows.model._meta.db_table in old and rows.exists() for rows in work_of_people
            ):
                raise Refusal(
                    "The database already has jobs, tasks or secrets. Add --replace to put the "
                    "backup in their place, which also stops whatever is running."
                )
            before = f"CREATE SCHEMA {aside}; {_move(old, schema, aside)}"
            work.doing, work.total = "Loading the tables and their indexes", len(theirs) + 1
            archive.load(schema, before, AS_A_COPY, partial(setattr, work, "done"))
        work.doing, work.total = "Migrating and pausing", None
        try:
            call_command("migrate", verbosity=0, replace_key=replace_key)
        except BaseException:
            _put_back(old, names, aside, schema)
            raise
        _drop(old, aside)
        present = connection.introspection.table_names(include_views=True)
        if views := [view for view in archive.names(schema, *dumps.VIEWS) if view not in present]:
            warn([f"the backup's views are not loaded: {', '.join(views)}"])
        return all_held().count()


@contextmanager
def _tidy_when_stopped() -> Iterator[None]:
    """As after Ctrl-C. Or `timeout` or a closed terminal would leave a draft, or half a restore."""
    with ExitStack() as cleanup:
        for stop in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(stop) == signal.SIG_DFL:  # `nohup` has it ignored.
                signal.signal(stop, lambda number, _: sys.exit(128 + number))
                cleanup.callback(signal.signal, stop, signal.SIG_DFL)
        yield


@contextmanager
def _database(may_create: bool) -> Iterator[None]:
    """The private database is started for the while, if it is not running."""
    with ExitStack() as cleanup:
        try:
            connection.ensure_connection()
        except OperationalError:
            private = PrivateDatabase(settings.TICKWELL_HOME)
            if environment.database_url() or not (may_create or private.data.exists()):
                raise
            cleanup.enter_context(private)
            connection.settings_dict.update(database_settings(private.url))
            cleanup.callback(connection.close)
        yield


def _refuse_a_remote_cluster() -> None:
    """Or a restore that was meant for it would make a private database here."""
    if os.environ.get("TICKWELL_URL") and not environment.has_database():
        raise Refusal("This does not work through TICKWELL_URL. Set DATABASE_URL for it.")


def _refuse_a_pooler() -> None:
    """pg_dump empties its session's search path, and a node would be given that session next."""
    if int(_ask("SELECT pg_backend_pid()")) != connection.connection.info.backend_pid:
        raise Refusal(
            "DATABASE_URL leads to a pooler such as PgBouncer, whose sessions pg_dump would spoil "
            "for the nodes. For this command, set it to the server's own address."
        )


def _require_key(archive: dumps.Archive, replace_key: bool) -> None:
    if not (found := re.search(r"\b[0-9a-f]{64}\b", _rows(archive))):
        raise Refusal(f"{archive.path} is not a backup of Tickwell's database.")
    if environment.database_url():
        preflight.require_key()
    keys = cluster_keys() if environment.secret_key() else []
    if not replace_key and found[0] not in map(preflight.key_fingerprint, keys):
        kept = f", or copy the file {environment.KEY_FILE} to {settings.TICKWELL_HOME}"
        raise Refusal(
            "This needs the secret key of the cluster that the backup is from, so nothing was "
            f"changed. Set TICKWELL_SECRET_KEY to it{'' if environment.database_url() else kept}. "
            "With --replace-key the backup is restored without its secrets."
        )


def _rows(archive: dumps.Archive) -> str:
    """Without psql's own commands, one of which has a random key."""
    return re.sub(r"(?m)^\\.*", "", archive.rows_of(KeyFingerprint._meta.db_table))


def _present(tables: Collection[str]) -> list[str]:
    return [table for table in connection.introspection.table_names() if table in tables]


def _named(tables: Collection[str], schema: str) -> list[str]:
    return [Identifier(schema, table).as_string() for table in tables]


def _move(tables: Collection[str], source: str, target: str) -> str:
    """Indexes and sequences go with their tables."""
    to = Identifier(target).as_string()
    moves = [f"ALTER TABLE {table} SET SCHEMA {to}" for table in _named(tables, source)]
    return ";".join([f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'", *moves])


def _put_back(old: Collection[str], names: Collection[str], aside: str, schema: str) -> None:
    connection.close()  # An interruption may have left it in the middle of a statement.
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(f"DROP TABLE {', '.join(_named(_present(names), schema))} CASCADE")
            cursor.execute(f"{_move(old, aside, schema)}; DROP SCHEMA {aside}")
    except DatabaseError:
        warn(
            [f"the backup is loaded but not migrated. The earlier tables are in the schema {aside}"]
        )
    else:
        warn(["the backup could not be migrated, so the earlier tables are back in their place"])


def _drop(old: Collection[str], aside: str) -> None:
    """With no CASCADE, which would take someone's views too."""
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            if old:
                cursor.execute(f"DROP TABLE {', '.join(_named(old, aside))}")
            cursor.execute(f"DROP SCHEMA {aside}")
    except DatabaseError as error:
        cause = " ".join(str(error).splitlines()[:2])  # The second names what needs them.
        warn([f"the earlier tables are still in the schema {aside}: {cause}"])


def _ask(query: str) -> str:
    with connection.cursor() as cursor:
        cursor.execute(query)
        return str(cursor.fetchone()[0])
