"""The database's health, from what PostgreSQL shows to a user with no special rights."""

import time
from datetime import timedelta
from typing import NamedTuple

from django.db import connection

from cluster.database.faults import free_connections
from cluster.monitoring.capacity import capacity_fault

HEALTH = """
SELECT split_part(current_setting('server_version'), ' ', 1),
    now() - pg_postmaster_start_time(),
    (SELECT sum(relpages) FROM pg_class)::bigint * current_setting('block_size')::int,
    (SELECT count(*) FROM pg_stat_activity WHERE datname IS NOT NULL),
    (SELECT now() - min(xact_start) FROM pg_stat_activity
        WHERE datname = current_database() AND backend_type = 'client backend')
"""


class Health(NamedTuple):
    fault: str
    round_trip: float
    free_connections: int
    version: str
    uptime: timedelta
    size: int
    connections: int
    longest_transaction: timedelta | None

    @property
    def most_connections(self) -> int:
        """That there can be, if all the rest are Tickwell's. Its role may have a limit."""
        return self.connections + self.free_connections

    @property
    def worry(self) -> str:
        if self.connections > 0.9 * self.most_connections:
            return "It is running out of connections."
        if self.longest_transaction and self.longest_transaction > timedelta(minutes=5):
            return "A long transaction is holding up vacuum, which slows claims."
        return "It is slow to answer." if self.round_trip > 0.25 else ""


def health() -> Health:
    with connection.cursor() as cursor:
        asked = time.perf_counter()
        cursor.execute("SELECT")
        round_trip = time.perf_counter() - asked
        cursor.execute(HEALTH)
        return Health(capacity_fault(), round_trip, free_connections(), *cursor.fetchone())
