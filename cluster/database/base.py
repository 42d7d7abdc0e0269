"""Django's PostgreSQL backend, made to leave a server that is silent, gone or read-only."""

import time
from typing import Any, TypeVar

import psycopg
from django.db.backends.postgresql import base
from psycopg.abc import PQGen
from psycopg.pq import TransactionStatus

Result = TypeVar("Result")


class WaryConnection(psycopg.Connection[Any]):
    """A statement timeout is the server's to enforce, so it is no help when the server is mute."""

    patience: float | None = None

    def wait(self, gen: PQGen[Result], *args: Any, **kwargs: Any) -> Result:
        """Every round trip passes through here, commits included."""
        if self.patience is not None:
            gen = self._within(self.patience, gen)
        try:
            return super().wait(gen, *args, **kwargs)
        except (TimeoutError, psycopg.errors.ReadOnlySqlTransaction) as error:
            self.close()
            raise psycopg.OperationalError(str(error)) from None

    def _within(self, seconds: float, exchange: PQGen[Result]) -> PQGen[Result]:
        """psycopg resumes an exchange ten times a second, whether or not its socket is ready."""
        deadline = time.monotonic() + seconds
        try:
            wanted = next(exchange)
            while True:
                ready = yield wanted
                # Waiting for a notification is not a round trip.
                asking = self.pgconn.transaction_status == TransactionStatus.ACTIVE
                if asking and not ready and time.monotonic() > deadline:
                    raise TimeoutError(f"the database did not answer within {seconds:g} s")
                wanted = exchange.send(ready)
        except StopIteration as end:
            result: Result = end.value
            return result


class DatabaseWrapper(base.DatabaseWrapper):
    patience: float | None = None

    def limit_waits(self, seconds: float | None) -> None:
        self.patience = seconds
        if self.connection is not None:
            self.connection.patience = seconds

    def get_new_connection(self, conn_params: dict[str, Any]) -> WaryConnection:
        self.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        connection = WaryConnection.connect(**conn_params)
        connection.patience = self.patience
        return connection

    def ensure_connection(self) -> None:
        """Replace a broken connection. Django does so only between web requests."""
        between_transactions = self.autocommit and not self.in_atomic_block
        if self.connection is not None and self.connection.closed and between_transactions:
            self.close()
        super().ensure_connection()
