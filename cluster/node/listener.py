"""Passes on the database's hints. Behind PgBouncer none can arrive, and the polls take over.

It listens between heartbeats, on their connection. So it needs no check of its own for a
connection that has gone silent: the next heartbeat fails, and makes a new one.
"""

import time
from collections.abc import Callable, Mapping

from django.db import connection

from cluster.node.health import Loop
from cluster.node.shared_state import SharedState
from jobs.engine.sql import CHANNEL, News


class Listener:
    def __init__(self, shared: SharedState, reactions: Mapping[News, Callable[[], None]]) -> None:
        self._shared, self._reactions = shared, reactions
        self._health = shared.health(Loop.LISTEN)
        self._subscribed_on: object = None

    def listen(self, seconds: float, is_connected: bool) -> None:
        """Takes that long whatever happens, and never connects: that could delay a heartbeat."""
        until, current = time.monotonic() + seconds, connection.connection
        if is_connected and current and not current.closed:
            with self._health, connection.wrap_database_errors:
                if current is not self._subscribed_on:
                    self._shared.hears_hints, self._subscribed_on = _subscribe(), current
                for news in current.notifies(timeout=seconds) if self._shared.hears_hints else ():
                    if reaction := self._reactions.get(news.payload):
                        reaction()
        if self._health.failing or not is_connected:
            self._shared.hears_hints, self._subscribed_on = False, None
        time.sleep(max(0, until - time.monotonic()))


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
