"""Passes on the database's hints. Behind PgBouncer none can arrive, and the polls take over."""

import time
from collections.abc import Callable, Mapping

from django.db import connection

from cluster.database.deadlines import limit_waits
from cluster.database.statements import RETRY_SECONDS
from cluster.node.health import Loop
from cluster.node.heartbeat import LONGEST_GAP
from cluster.node.shared_state import SharedState
from jobs.engine.sql import CHANNEL, News

RENEW_SECONDS = 5  # Listening again is what finds out that a connection has gone silent.


def listen(shared: SharedState, reactions: Mapping[News, Callable[[], None]]) -> None:
    limit_waits(LONGEST_GAP.total_seconds())
    health = shared.health(Loop.LISTEN)
    while True:
        with health:
            shared.hears_hints = _subscribe()
        if health.failing:
            shared.hears_hints = False
            time.sleep(RETRY_SECONDS)
            continue
        with health, connection.wrap_database_errors:
            for news in connection.connection.notifies(timeout=RENEW_SECONDS):
                if reaction := reactions.get(news.payload):
                    reaction()


def _subscribe() -> bool:
    """Listen, unless a pooler is in between. One gives its clients a process id of its own making.

    A LISTEN would stay on one of its pooled connections, and it would drop that connection with a
    warning at the next notification.
    """
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        if cursor.fetchone()[0] != connection.connection.info.backend_pid:
            return False
        cursor.execute(f"LISTEN {CHANNEL}")
        return True
