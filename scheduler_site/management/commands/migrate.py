import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from django.core.management import CommandParser
from django.core.management.commands import migrate
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from scheduler_site.management import preflight
from scheduler_site.models import KeyFingerprint

MIGRATION_LOCK = int.from_bytes(b"tickwell")


class Command(migrate.Command):
    help = "Create or upgrade the tables. Several machines may run this at once."
    needs_database = False  # It makes its own checks, of a database that is not ready yet.

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--replace-key",
            action="store_true",
            help="Make this process's secret key the cluster's. Everyone is signed out, and "
            "whatever the old key protected is unreadable.",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        preflight.require_key()
        with _one_at_a_time():
            is_empty = preflight.FIRST_MIGRATION in preflight.missing_migrations()
            if not is_empty and not options["replace_key"]:
                preflight.require_cluster_key()
            if not options["plan"] and not options["check_unapplied"]:
                if is_empty:
                    MigrationExecutor(connection).migrate([preflight.FIRST_MIGRATION])
                if options["replace_key"]:
                    KeyFingerprint.objects.all().delete()
                KeyFingerprint.objects.get_or_create({"digest": preflight.key_fingerprint()})
            super().handle(*args, **options)


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    """Hold a lock that lets one machine migrate at a time.

    PgBouncer keeps no session locks, so it is a transaction's lock on a connection of its own. It
    is polled for, because CREATE INDEX CONCURRENTLY would wait for a statement that was blocked on
    it.
    """
    with closing(connection.copy()) as holder, holder.cursor() as cursor:
        holder.set_autocommit(False)
        cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        while True:
            cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [MIGRATION_LOCK])
            if cursor.fetchone() == (True,):
                break
            time.sleep(0.1)
        yield
