"""Passes on the database's hints. Behind PgBouncer none arrives, and the polls take over."""

import threading
import time
from collections.abc import Callable, Mapping

from django.db import connection

from cluster.database.patience import limit_waits
from cluster.database.statements import RETRY_SECONDS, Attempts
from cluster.heartbeat import GAP
from jobs.engine.sql import CHANNEL

RENEW_SECONDS = 5  # Listening again is what finds out that a connection has gone silent.


class Listener(threading.Thread):
    def __init__(self, reactions: Mapping[str, Callable[[], None]]) -> None:
        super().__init__(name="listener", daemon=True)
        self.reactions = reactions

    def run(self) -> None:
        limit_waits(GAP.total_seconds())
        attempts = Attempts("listen for news")
        while True:
            with attempts, connection.cursor() as cursor:
                cursor.execute(f"LISTEN {CHANNEL}")
            if attempts.failing:
                time.sleep(RETRY_SECONDS)
                continue
            with attempts, connection.wrap_database_errors:
                for news in connection.connection.notifies(timeout=RENEW_SECONDS):
                    if reaction := self.reactions.get(news.payload):
                        reaction()
