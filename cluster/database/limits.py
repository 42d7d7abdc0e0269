"""The settings with which every transaction starts, whatever the server's defaults are.

They are set for the transaction alone, because behind PgBouncer there is no session to keep them.
They are sent in one message with its first statement, so they cost no round trip.

A client that is frozen in a transaction keeps its locks, so the server must end it:

- If the server is waiting for its next statement, after `SILENT_SECONDS`. A process that is only
  busy, as with a large `apply`, shows that it is alive with a `Keepalive`.
- If the server is waiting to send it rows, PostgreSQL's own timeouts do not act. Over TCP the
  kernel's does. Over a Unix socket there is none, so the leader does it: duties/stalled_clients.py.
"""

import math
import re
import threading
import time
from functools import lru_cache
from typing import Any

import psycopg

# No keepalive is sent while compiled code holds the GIL: for over a second, with 100,000 jobs.
SILENT_SECONDS = 8
KEEPALIVE_SECONDS = 0.5
LONGEST_COMPUTATION = 300  # Seconds between two statements. After that the process is hung.
SLOWEST_UPLOAD = 1_000_000  # Bytes a second.
# Of the time that the client waits for a reply. The server gives up first, since it would not
# notice that the client has gone, and its process would go on waiting or working for nobody.
STATEMENT_SHARE, LOCK_SHARE = 0.9, 0.75

# Outside a transaction only these get the settings. Others, such as CREATE INDEX CONCURRENTLY,
# refuse to share a message.
QUERY = re.compile(r"[\s(]*(SELECT|INSERT|UPDATE|DELETE|WITH)\b", re.IGNORECASE)


@lru_cache
def opening(timeout: float | None, lock_timeout: float | None, is_linux: bool) -> tuple[str, ...]:
    """The statements that make the settings, for a client that waits `timeout` for a reply."""
    settings = {
        # The engine locks a row and then expects to read its latest version.
        "transaction_isolation": "'read committed'",
        # What has been claimed, or confirmed to a person or the broker, must survive a crash.
        "synchronous_commit": "on",
        "statement_timeout": _milliseconds((timeout or 0) * STATEMENT_SHARE),
        "lock_timeout": _milliseconds(lock_timeout or (timeout or 0) * LOCK_SHARE),
        "idle_in_transaction_session_timeout": _milliseconds(SILENT_SECONDS),
    }
    if is_linux:  # Any other server would log each time that it has no such option.
        settings["tcp_user_timeout"] = _milliseconds(SILENT_SECONDS)
    return tuple(f"SET LOCAL {name} = {value}" for name, value in settings.items())


def allow_silence(upload_bytes: int) -> str:
    """The server counts the time that a statement takes to arrive as the client's silence."""
    seconds = SILENT_SECONDS + upload_bytes / SLOWEST_UPLOAD
    return f"SET LOCAL idle_in_transaction_session_timeout = {_milliseconds(seconds)}"


def _milliseconds(seconds: float) -> str:
    return str(math.ceil(seconds * 1000))


class Keepalive(threading.Thread):
    """Sends empty statements for as long as a transaction is open. A frozen process sends none."""

    def __init__(self, connection: psycopg.Connection[Any], longest_gap: float) -> None:
        super().__init__(name="keepalive", daemon=True)
        self._connection, self._longest_gap = connection, longest_gap
        self._ended = threading.Event()
        self.error: psycopg.Error | None = None  # For the transaction's own thread to raise.
        self.last_statement_at = time.monotonic()

    def run(self) -> None:
        try:
            while not self._ended.wait(KEEPALIVE_SECONDS):
                if time.monotonic() < self.last_statement_at + self._longest_gap:
                    self._connection.execute("-- still working")
        except psycopg.Error as error:
            self.error = error

    def stop(self) -> None:
        """Before the transaction ends, or the next empty statement would begin another."""
        self._ended.set()
        self.join()
