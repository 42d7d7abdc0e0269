"""Ends the connection of a Tickwell process that froze while the server was sending it rows.

It would keep its locks for ever: on a Unix socket no timeout of the server's acts during a send.
Over TCP the kernel ends it, and can tell it from a client on a slow link, as this could not.
"""

import logging
import time
from datetime import datetime

from cluster.database.limits import SILENT_SECONDS
from cluster.database.statements import in_one_trip

log = logging.getLogger(__name__)

BLOCKED_SENDERS = """
FROM pg_stat_activity
WHERE wait_event = 'ClientWrite' AND client_port = -1 AND datname = current_database()
    AND usename = session_user AND application_name = current_setting('application_name')
"""
FIND = f"SELECT pid, query_start {BLOCKED_SENDERS}"
END = f"""
SELECT pg_terminate_backend(pid) {BLOCKED_SENDERS} AND (pid, query_start) = (%(pid)s, %(start)s)
"""


class StalledClients:
    def __init__(self) -> None:
        self._blocked_since: dict[tuple[int, datetime], float] = {}

    def end(self) -> None:
        """Those that every call for `SILENT_SECONDS` has found blocked in the same statement."""
        [blocked], now = in_one_trip([FIND], {}), time.monotonic()
        self._blocked_since = {one: self._blocked_since.get(one, now) for one in blocked}
        for (pid, start), since in self._blocked_since.items():
            if (
                now - since >= SILENT_SECONDS
                and in_one_trip([END], {"pid": pid, "start": start})[0]
            ):
                log.warning("ended database process %s, whose client had stopped reading", pid)
