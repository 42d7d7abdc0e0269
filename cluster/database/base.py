"""Django's PostgreSQL backend, made to leave a server that is silent, gone or read-only."""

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
# A reply this late raises the question whether another host has taken over. It has if it accepts
# a connection before this one does, though asked as much later.
DOUBT_SECONDS = 0.4


class WaryConnection(psycopg.Connection[Any]):
    """A statement timeout is the server's to enforce, so it is no help when the server is mute."""

    timeout: float | None = None
    hosts: Sequence[ConnDict] = ()  # If there are several: this one's, then the others.

    @property
    def is_read_only(self) -> bool:
        """As the server last reported, unasked."""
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
        """psycopg resumes an exchange ten times a second, whether or not its socket is ready."""
        deadline, doubt_at = time.monotonic() + seconds, time.monotonic() + DOUBT_SECONDS
        try:
            wanted = next(exchange)
            while True:
                ready = yield wanted
                # Waiting for a notification is not a round trip.
                overdue = not ready and self.pgconn.transaction_status == TransactionStatus.ACTIVE
                if overdue and time.monotonic() > deadline:
                    raise self._silence(f"the database did not answer within {seconds:g} s")
                if overdue and self.hosts and time.monotonic() > doubt_at:
                    if self._is_replaced(min(deadline - time.monotonic(), 3 * DOUBT_SECONDS)):
                        raise self._silence("the database went silent, and another host answers")
                    doubt_at = time.monotonic() + DOUBT_SECONDS
                wanted = exchange.send(ready)
        except StopIteration as end:
            result: Result = end.value
            return result

    def _is_replaced(self, seconds: float) -> bool:
        try:
            return first_to_accept(self.hosts, seconds, DOUBT_SECONDS) != self.hosts[0]
        except psycopg.OperationalError:
            return False

    def _silence(self, message: str) -> TimeoutError:
        choice.silent = self.hosts[0] if self.hosts else None
        return TimeoutError(message)


class DatabaseWrapper(base.DatabaseWrapper):
    timeout: float | None = None

    def limit_waits(self, seconds: float | None) -> None:
        self.timeout = seconds
        if self.connection is not None:
            self.connection.timeout = seconds

    def get_new_connection(self, conn_params: dict[str, Any]) -> WaryConnection:
        self.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        libpq = {name: value for name, value in conn_params.items() if name not in PSYCOPG_OPTIONS}
        hosts = choice.writable_first(libpq) if "," in libpq.get("host", "") else []
        chosen: dict[str, Any] = conn_params | (hosts[0] if hosts else {})
        connection = WaryConnection.connect(**chosen)
        connection.timeout, connection.hosts = self.timeout, hosts
        return connection

    def ensure_connection(self) -> None:
        """Replace a useless connection. Django does so only between web requests."""
        between_transactions = self.autocommit and not self.in_atomic_block
        if self.connection is not None and between_transactions and self._is_spoiled():
            self.close()
        super().ensure_connection()

    def _is_spoiled(self) -> bool:
        must_write = self.settings_dict["OPTIONS"].get("target_session_attrs") == "read-write"
        current: WaryConnection = self.connection
        left_behind = choice.in_use in current.hosts[1:]
        return current.closed or left_behind or (must_write and current.is_read_only)
