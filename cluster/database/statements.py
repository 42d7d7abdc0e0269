"""How a node talks to the database: briefly, so that a frozen node can't hold up the others."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from django.db import InterfaceError, OperationalError, connection, transaction
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL
from psycopg.errors import UndefinedTable
from psycopg.types.json import Jsonb

from cluster.database.base import Execute
from cluster.database.deadlines import no_keepalives
from jobs.engine.encoding import server_encoding, storable

log = logging.getLogger(__name__)

OUTAGES = (OperationalError, InterfaceError)
STATEMENT_SECONDS = 10
RETRY_SECONDS = 0.25

# A node's go on top of those in limits.py, which make every transaction durable. The lock
# timeout is below the second after which PostgreSQL picks a deadlock's victim, so it is nearly
# always the node that backs off, not a person's edit. The tables swing between empty and full
# faster than their statistics follow, so the planner is kept to the indexes.
LIMITS = f"""SELECT set_config(name, value, true) FROM (VALUES
    ('statement_timeout', '{STATEMENT_SECONDS}s'), ('lock_timeout', '500ms'),
    ('idle_in_transaction_session_timeout', '3s'), ('jit', 'off'),
    ('plan_cache_mode', 'force_generic_plan'),
    ('enable_seqscan', 'off'), ('enable_bitmapscan', 'off'), ('enable_sort', 'off'),
    ('enable_hashjoin', 'off'), ('enable_mergejoin', 'off'), ('enable_material', 'off')
) limits (name, value)"""

# Caught on the server, so that a refusal neither ends the transaction nor fills the server's log.
UNLESS_REFUSED = """DO $try$ BEGIN
    PERFORM set_config('tickwell.answer', coalesce(({expression})::text, ''), true);
EXCEPTION WHEN OTHERS THEN
    PERFORM set_config('tickwell.answer', '', true);
END $try$;
SELECT nullif(current_setting('tickwell.answer'), '')"""


@contextmanager
def brief_transaction(*, verbatim: bool = False) -> Iterator[None]:
    """Text that the database's encoding lacks is spelled out, or with `verbatim` refused."""
    texts = nullcontext() if verbatim else connection.execute_wrapper(_execute_storable)
    with transaction.atomic(), texts:
        with no_keepalives(), connection.cursor() as cursor:
            cursor.execute(LIMITS)
        yield


def _execute_storable(execute: Execute, sql: str, params: Any, *rest: Any) -> Any:
    return execute(sql, params if server_encoding() == "UTF8" else _storable(params), *rest)


def _storable(value: Any) -> Any:
    match value:
        case str():
            return storable(value)
        case Jsonb():
            return Jsonb(_storable(value.obj), value.dumps)
        case Mapping():
            return {key: _storable(item) for key, item in value.items()}
        case list() | tuple():
            return [_storable(item) for item in value]
    return value


def value_unless_refused(expression: str) -> str:
    """For `in_one_trip`: one row with the value as text, or null if the server won't give it.

    Managed services, Aurora among them, refuse some of the functions that concern the WAL.
    """
    return UNLESS_REFUSED.format(expression=expression)


class Blank(NamedTuple):
    name: str


def blank(name: str) -> RawSQL:
    """A value in a queryset that `compiled` turns into a named parameter."""
    return RawSQL("%s", [Blank(name)])


def compiled(queryset: QuerySet[Any, Any]) -> str:
    """A queryset's SQL, for statements run so often that building them is most of their cost."""
    with transaction.atomic():  # Django insists on one before it writes FOR UPDATE.
        text, values = queryset.query.sql_with_params()
    literal = connection.ops.compose_sql  # type: ignore[attr-defined]
    filled = [
        f"%({value.name})s" if isinstance(value, Blank) else literal("%s", [value])
        for value in values
    ]
    return text.replace("%%", "%%%%") % tuple(filled)


def in_one_trip(statements: Sequence[str], values: Mapping[str, Any]) -> list[list[Any]]:
    """The rows of each. They are one transaction, which commits without waiting for this node."""
    with connection.execute_wrapper(_execute_storable), connection.cursor() as cursor:
        cursor.execute(";".join([LIMITS, *statements]), values)
        results = cursor.cursor  # The driver's own. Django's is slow to pass each call on.
        return [results.fetchall() for _ in iter(results.nextset, None) if results.pgresult.nfields]


class LoggedFailures:
    """Wraps each try at one piece of work: a failure is logged once, and the caller goes on."""

    def __init__(self, work: str) -> None:
        self._work, self.cause = work, ""
        self.failing = False

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> bool:
        if error is not None and not isinstance(error, Exception):
            return False
        self.report(error)
        return True

    def report(self, error: Exception | None) -> None:
        cause = (str(error).partition("\n")[0] or type(error).__name__) if error else ""
        if error and cause != self.cause:
            is_restoring = isinstance(error.__cause__, UndefinedTable)  # `--clean` drops them all.
            is_expected = is_restoring or isinstance(error, (*OUTAGES, OSError))
            log.warning("can't %s: %s", self._work, cause, exc_info=None if is_expected else error)
        elif self.failing and not error:
            log.info("can %s again", self._work)
        self.cause, self.failing = cause, error is not None
