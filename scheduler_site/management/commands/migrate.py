import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from django.core.management import CommandParser
from django.core.management.commands import migrate
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from psycopg.errors import LockNotAvailable

from cluster.database.deadlines import lock_waits_limited_to
from cluster.restores.pausing import pause_if_copy
from scheduler_site.management import preflight
from scheduler_site.models import KeyFingerprint

logger = logging.getLogger(__name__)

MIGRATION_LOCK = int.from_bytes(b"tickwell")
# While ALTER TABLE waits for its lock, every node's statements on that table wait behind it. So it
# soon steps aside, and tries again after as long.
LOCK_SECONDS = 2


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
        with one_at_a_time():
            is_empty = preflight.FIRST_MIGRATION in preflight.missing_migrations()
            preflight.require_utf8(is_empty)
            if not is_empty and not options["replace_key"]:
                preflight.require_cluster_key()
            if not options["plan"] and not options["check_unapplied"]:
                if is_empty:
                    MigrationExecutor(connection).migrate([preflight.FIRST_MIGRATION])
                if options["replace_key"]:
                    KeyFingerprint.objects.all().delete()
                KeyFingerprint.objects.get_or_create({"digest": preflight.key_fingerprint()})
            while not self._try_to_migrate(*args, **options):
                logger.warning("A table is in use by a long transaction. Trying again.")
                time.sleep(LOCK_SECONDS)
            if not (
                options["plan"] or options["check_unapplied"] or preflight.missing_migrations()
            ):
                pause_if_copy(is_finished=True)

    def _try_to_migrate(self, *args: Any, **options: Any) -> bool:
        try:
            with lock_waits_limited_to(LOCK_SECONDS):
                super().handle(*args, **options)
        except OperationalError as error:
            if not isinstance(error.__cause__, LockNotAvailable):
                raise
            return False
        return True


@contextmanager
def one_at_a_time() -> Iterator[None]:
    """Hold a lock that lets one machine migrate at a time.

    PgBouncer keeps no session locks, so it is a transaction's lock on a connection of its own. It
    is polled for, because CREATE INDEX CONCURRENTLY would wait for a statement that was blocked on
    it.
    """
    with closing(connection.copy()) as holder, holder.cursor() as cursor:
        holder.set_autocommit(False)
        while True:
            cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [MIGRATION_LOCK])
            if cursor.fetchone() == (True,):
                break
            time.sleep(0.1)
        yield
