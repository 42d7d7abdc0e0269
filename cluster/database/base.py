"""Django's PostgreSQL backend, made to leave a server that is silent, gone or read-only.

Django finds a backend by this file's name.
"""

import time
from collections.abc import Sequence
from typing import Any, TypeVar

import psycopg
from django.db.backends.postgresql import base
from psycopg.abc import ConnDict, PQGen
from psycopg.errors import IdleInTransactionSessionTimeout, ReadOnlySqlTransaction
from psycopg.pq import TransactionStatus

from cluster.database.hosts import choice, first_to_accept

Result = TypeVar("Result")

PSYCOPG_OPTIONS = {"context", "cursor_factory", "prepare_threshold"}  # The rest are libpq's.
# When a reply is this late, every host is asked for a new connection, the others this much later
# than the current one. If another still accepts first, it has taken over.
PROBE_SECONDS = 0.4


class DeadlineConnection(psycopg.Connection[Any]):
    """Gives up on a reply after `timeout` seconds.

    PostgreSQL's statement_timeout is enforced by the server, so it is no help when that is frozen
    or cut off.
    """

    timeout: float | None = None
    hosts: Sequence[ConnDict] = ()  # If there are several: this one's, then the others.

    @property
    def is_read_only(self) -> bool:
        """The server reports a change in these two by itself, so this costs no round trip."""
        signs = ("default_transaction_read_only", "in_hot_standby")
        return "on" in map(self.info.parameter_status, signs)

    def wait(self, gen: PQGen[Result], *args: Any, **kwargs: Any) -> Result:
        """Every round trip passes through here, commits included."""
        if self.timeout is not None:
            gen = self._within(self.timeout, gen)
        try:
            return super().wait(gen, *args, **kwargs)
        except (TimeoutError, ReadOnlySqlTransaction, IdleInTransactionSessionTimeout) as error:
            self.close()
            raise psycopg.OperationalError(str(error)) from None

    def _within(self, seconds: float, exchange: PQGen[Result]) -> PQGen[Result]:
        """Wraps psycopg's generator for one round trip, and raises if the reply is too late.

        No timer is needed: psycopg resumes it ten times a second, even if the socket is not ready.
        """
        deadline, probe_at = time.monotonic() + seconds, time.monotonic() + PROBE_SECONDS
        try:
            wanted = next(exchange)
            while True:
                ready = yield wanted
                # Waiting for a notification is not a round trip.
                overdue = not ready and self.pgconn.transaction_status == TransactionStatus.ACTIVE
                if overdue and time.monotonic() > deadline:
                    raise self._timed_out(f"the database did not answer within {seconds:g} s")
                if overdue and self.hosts and time.monotonic() > probe_at:
                    if self._is_replaced(min(deadline - time.monotonic(), 3 * PROBE_SECONDS)):
                        raise self._timed_out("the database went silent, and another host answers")
                    probe_at = time.monotonic() + PROBE_SECONDS
                wanted = exchange.send(ready)
        except StopIteration as end:
            result: Result = end.value
            return result

    def _is_replaced(self, seconds: float) -> bool:
        try:
            return first_to_accept(self.hosts, seconds, PROBE_SECONDS) != self.hosts[0]
        except psycopg.OperationalError:
            return False

    def _timed_out(self, message: str) -> TimeoutError:
        """Also has the next connection try this host last."""
        choice.silent = self.hosts[0] if self.hosts else None
        return TimeoutError(message)


class DatabaseWrapper(base.DatabaseWrapper):
    timeout: float | None = None

    def limit_waits(self, seconds: float | None) -> None:
        self.timeout = seconds
        if self.connection is not None:
            self.connection.timeout = seconds

    def get_new_connection(self, conn_params: dict[str, Any]) -> DeadlineConnection:
        self.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        libpq = {name: value for name, value in conn_params.items() if name not in PSYCOPG_OPTIONS}
        hosts = choice.writable_first(libpq) if "," in libpq.get("host", "") else []
        chosen: dict[str, Any] = conn_params | (hosts[0] if hosts else {})
        connection = DeadlineConnection.connect(**chosen)
        connection.timeout, connection.hosts = self.timeout, hosts
        return connection

    def ensure_connection(self) -> None:
        """Replace a useless connection. Django does so only between web requests."""
        between_transactions = self.autocommit and not self.in_atomic_block
        if self.connection is not None and between_transactions and self._is_unusable():
            self.close()
        super().ensure_connection()

    def _is_unusable(self) -> bool:
        must_write = self.settings_dict["OPTIONS"].get("target_session_attrs") == "read-write"
        current: DeadlineConnection = self.connection
        process_has_moved = choice.in_use in current.hosts[1:]
        return current.closed or process_has_moved or (must_write and current.is_read_only)
