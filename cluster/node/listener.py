"""Passes on the database's hints. Behind PgBouncer none arrives, and the polls take over."""

import threading
import time
from collections.abc import Callable, Mapping

from django.db import connection

from cluster.database.deadlines import limit_waits
from cluster.database.statements import RETRY_SECONDS, LoggedFailures
from cluster.node.heartbeat import GAP
from cluster.node.shared_state import SharedState
from jobs.engine.sql import CHANNEL, News

RENEW_SECONDS = 5  # Listening again is what finds out that a connection has gone silent.


class Listener(threading.Thread):
    def __init__(self, board: SharedState, reactions: Mapping[News, Callable[[], None]]) -> None:
        super().__init__(name="listener", daemon=True)
        self.board, self.reactions = board, reactions

    def run(self) -> None:
        limit_waits(GAP.total_seconds())
        attempts = LoggedFailures("listen for news")
        while True:
            with attempts:
                self.board.shared.hears_hints = _listen()
            if attempts.failing:
                self.board.shared.hears_hints = False
                time.sleep(RETRY_SECONDS)
                continue
            with attempts, connection.wrap_database_errors:
                for news in connection.connection.notifies(timeout=RENEW_SECONDS):
                    if reaction := self.reactions.get(news.payload):
                        reaction()


def _listen() -> bool:
    """Whether hints will arrive. A pooler gives its clients a process id of its own making."""
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT pg_backend_pid(); LISTEN {CHANNEL}")
        return bool(cursor.fetchone()[0] == connection.connection.info.backend_pid)
