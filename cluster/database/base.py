"""Django's PostgreSQL backend, made to leave a server that is silent, gone or read-only.

It also starts every transaction with the settings in limits.py.
Django finds a backend by this file's name.
"""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import psycopg
from django.db import DataError
from django.db.backends.postgresql import base
from psycopg.abc import ConnDict, PQGen
from psycopg.errors import (
    Diagnostic,
    IdleInTransactionSessionTimeout,
    ReadOnlySqlTransaction,
    UntranslatableCharacter,
)
from psycopg.pq import TransactionStatus

from cluster.database import limits
from cluster.database.hosts import choice, first_to_accept
from jobs.engine.encoding import Unstorable, server_encoding

Result = TypeVar("Result")
Execute = Callable[[Any, Any, bool, dict[str, Any]], Any]  # As in Django's `execute_wrapper`.

PSYCOPG_OPTIONS = {"context", "cursor_factory", "prepare_threshold"}  # The rest are libpq's.
# When a reply is this late, every host is asked for a new connection, the others this much later
# than the current one. If another still accepts first, it has taken over.
PROBE_SECONDS = 0.4
HEALTH_CHECK_SECONDS = 2


class DeadlineConnection(psycopg.Connection[Any]):
    """Gives up on a reply after `timeout` seconds.

    PostgreSQL's statement_timeout is enforced by the server, so it is no help when that is frozen
    or cut off.
    """

    timeout: float | None = None
    hosts: Sequence[ConnDict] = ()  # If there are several: this one's, then the others.
    server_is_linux = False
    _was_silent_too_long = False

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
            raise psycopg.OperationalError(str(error)) from error
        except psycopg.OperationalError:
            if self._was_silent_too_long:
                raise psycopg.OperationalError(
                    "the server has closed the connection"
                ) from IdleInTransactionSessionTimeout()
            raise

    def note_notice(self, notice: Diagnostic) -> None:
        """libpq hands over the server's last words as a notice if no statement was under way."""
        self._was_silent_too_long |= notice.sqlstate == IdleInTransactionSessionTimeout.sqlstate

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
    lock_timeout: float | None = None  # By default, most of `timeout`.
    sends_keepalives = True
    _keepalive: limits.Keepalive | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.execute_wrappers += [_refuse_unstorable, self._execute_with_limits]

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
        connection.add_notice_handler(connection.note_notice)
        return connection

    def init_connection_state(self) -> None:
        super().init_connection_state()
        with self.wrap_database_errors:
            (version,) = self.connection.execute("SELECT version()").fetchone()
        self.connection.server_is_linux = "linux" in version

    def _execute_with_limits(
        self, execute: Execute, sql: Any, params: Any, many: bool, context: dict[str, Any]
    ) -> Any:
        settings = () if many else self._settings_before(sql, params)
        if settings:
            sql = f"{';'.join(settings)};\n{sql}"
        try:
            result = execute(sql, params, many, context)
        finally:
            if self._keepalive:
                self._keepalive.last_statement_at = time.monotonic()
        for _ in settings:  # The caller expects its own statement's result to come first.
            context["cursor"].cursor.nextset()
        return result

    def _settings_before(self, sql: Any, params: Any) -> Sequence[str]:
        current: DeadlineConnection = self.connection
        if not isinstance(sql, str) or (self.autocommit and not limits.QUERY.match(sql)):
            return ()
        if current.pgconn.transaction_status == TransactionStatus.IDLE:
            if self.sends_keepalives and not (self.autocommit or self._keepalive):
                longest_gap = limits.LONGEST_COMPUTATION if self.timeout else math.inf
                self._keepalive = limits.Keepalive(current, longest_gap)
                self._keepalive.start()
            return limits.opening(self.timeout, self.lock_timeout, current.server_is_linux)
        if self._keepalive and (size := _size(sql, params)) > limits.SLOWEST_UPLOAD:
            with self.wrap_database_errors:
                current.execute(limits.allow_silence(size))
            return [limits.allow_silence(0)]
        return ()

    def create_cursor(self, name: str | None = None) -> Any:
        self._raise_keepalive_error()
        return super().create_cursor(name)

    def _commit(self) -> None:
        try:
            self._raise_keepalive_error()
        finally:
            self._stop_keepalive()
        super()._commit()  # type: ignore[misc]

    def _rollback(self) -> None:
        self._stop_keepalive()
        super()._rollback()  # type: ignore[misc]

    def _close(self) -> None:
        self._stop_keepalive()
        super()._close()  # type: ignore[misc]

    def _raise_keepalive_error(self) -> None:
        """It has the cause. The next statement would only find that the connection is closed."""
        if self._keepalive and self._keepalive.error:
            with self.wrap_database_errors:
                raise self._keepalive.error

    def _stop_keepalive(self) -> None:
        if self._keepalive:
            self._keepalive.stop()
            self._keepalive = None

    def ensure_connection(self) -> None:
        """Replace a useless connection. Django does so only between web requests."""
        between_transactions = self.autocommit and not self.in_atomic_block
        if self.connection is not None and between_transactions and self._is_unusable():
            self.close()
        super().ensure_connection()

    def is_usable(self) -> bool:
        """Django asks before a web request's first query. A frozen server is found out soon."""
        usual = self.timeout
        self.limit_waits(HEALTH_CHECK_SECONDS)
        try:
            return super().is_usable()
        finally:
            self.limit_waits(usual)

    def _is_unusable(self) -> bool:
        must_write = self.settings_dict["OPTIONS"].get("target_session_attrs") == "read-write"
        current: DeadlineConnection = self.connection
        process_has_moved = choice.in_use in current.hosts[1:]
        return current.closed or process_has_moved or (must_write and current.is_read_only)


def _size(sql: str, params: Any) -> int:
    """Roughly. Many rows travel as one JSON text."""
    values = params.values() if isinstance(params, dict) else params or ()
    return len(sql) + sum(len(value) for value in values if isinstance(value, str))


def _refuse_unstorable(execute: Execute, *statement: Any) -> Any:
    try:
        return execute(*statement)
    except DataError as error:
        if isinstance(error.__cause__, UntranslatableCharacter) and server_encoding() != "UTF8":
            raise Unstorable(error) from error
        raise
