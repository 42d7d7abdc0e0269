"""The statements that write many rows at once, where the ORM would cost more than the database.

Rows travel as one JSON document, which is far quicker to build than arrays or VALUES.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from enum import StrEnum
from functools import cache
from typing import Any, NamedTuple

from django.db import connection, models, transaction
from pydantic_core import to_json

from jobs.engine.prepared import prepared
from jobs.engine.routing import ROUTING
from jobs.models.run import HELD_BY_PAUSE

CHANNEL = "tickwell"
FEW_ROWS = 20


def _listed(words: Iterable[str]) -> str:
    return ", ".join(f"'{word}'" for word in words)


INSERT_RUNS = f"""
INSERT INTO jobs_run (
    slot, attempt, job_id, trigger_id, task_id, cause, origin, recoveries, params, state,
    reason, scheduled_for, timezone, count, last_slot, due_at, misfire_at, ticket, pinned_to,
    finished_at, held, exclusive, lane, pool, priority, nodes, labels,
    step, inputs, traceparent, stop_request, node, command, output)
SELECT
    new.slot, attempt, job_id, trigger_id, task_id, cause, origin, recoveries, params, state,
    reason, scheduled_for, timezone, count, last_slot, coalesce(due_at, scheduled_for),
    misfire_at, ticket, pinned_to,
    CASE WHEN state <> 'waiting' THEN scheduled_for END,
    job_is_held AND cause IN ({_listed(HELD_BY_PAUSE)}),
    routing.exclusive, routing.lane, routing.pool, routing.priority, routing.nodes, routing.labels,
    step, inputs, traceparent, '', '', '', ''
FROM json_populate_recordset(NULL::jobs_run, %s) new CROSS JOIN LATERAL ({ROUTING}) routing
ON CONFLICT (slot, attempt) DO NOTHING
RETURNING id, trigger_id, state
"""

# Matched on owner and state, so that a late result can't overwrite a newer truth.
END_RUNS = """
UPDATE jobs_run run
SET state = result.state, reason = result.reason, reservation = NULL,
    command = coalesce(result.command, run.command), code = coalesce(result.code, run.code),
    output = coalesce(result.output, run.output), outputs = result.outputs,
    started_at = greatest(result.started_at, run.started_at),
    finished_at = greatest(result.finished_at, result.started_at, run.started_at)
FROM json_populate_recordset(NULL::jobs_run, %s) result
WHERE run.id = result.id AND run.owner IS NOT DISTINCT FROM result.owner
    AND run.finished_at IS NULL
RETURNING run.id,
    run.pool <> '' OR run.parent_id IS NULL AND (
        run.state <> 'succeeded' OR run.cause NOT IN ('clock', 'task', 'backfill')
        OR (SELECT failures > 0 OR reads IS NOT NULL FROM jobs_job WHERE id = run.job_id)
        OR EXISTS (SELECT FROM jobs_trigger WHERE follows_id = run.job_id OFFSET 0)),
    run.exclusive AND EXISTS (
        SELECT FROM jobs_run WHERE job_id = run.job_id AND state = 'waiting'
        AND scheduled_for <= statement_timestamp() OFFSET 0),
    run.parent_id, run.step, run.task_id
"""
TASKS_SUCCEEDED = """
UPDATE jobs_task SET outcome = 'succeeded', reason = '', ended_at = clock_timestamp()
WHERE id = ANY(ARRAY(SELECT json_array_elements_text(%s)::bigint))
"""


class Ended(NamedTuple):
    """A row of END_RUNS."""

    id: int
    is_eventful: bool  # More follows from it than its task's success. Of a child: it had a pool.
    has_queue: bool  # Runs of its job wait behind it.
    parent: int | None
    step: str
    task: int | None


class News(StrEnum):
    RUNS = "runs"  # A run can start, or must stop.
    TRIGGERS = "triggers"  # The leader has something to plan or judge.


def execute(
    statement: str, rows: Sequence[object], is_frequent: bool = False
) -> list[tuple[Any, ...]]:
    """`is_frequent` is for a statement that takes longer to plan than to run on a few rows."""
    if not rows:
        return []
    with connection.cursor() as cursor:
        if is_frequent and len(rows) <= FEW_ROWS:
            cursor.execute(_prepared(statement), {"rows": to_json(rows).decode()})
            cursor.nextset()
        else:
            cursor.execute(statement, [to_json(rows).decode()])
        return cursor.fetchall() if cursor.description else []


@cache
def _prepared(statement: str) -> str:
    return prepared(statement.replace("%s", "%(rows)s::json"))


def insert_each(objects: Sequence[models.Model]) -> None:
    """`bulk_create`, in a third of the time."""
    if not objects:
        return
    meta = objects[0]._meta
    made = [f.attname for f in meta.concrete_fields if f.db_returning and not f.has_default()]
    given = [field.attname for field in meta.concrete_fields if field.attname not in made]
    columns, returned = (", ".join(f'"{name}"' for name in names) for names in (given, made))
    source = f"SELECT {columns} FROM json_populate_recordset(NULL::{meta.db_table}, %s)"
    rows = [{column: getattr(row, column) for column in given} for row in objects]
    results = execute(
        f"INSERT INTO {meta.db_table} ({columns}) {source} RETURNING {returned}", rows
    )
    for row, values in zip(objects, results, strict=True):
        vars(row).update(zip(made, values, strict=True))
        row._state.adding, row._state.db = False, connection.alias


def update_each(objects: Sequence[models.Model], *columns: str) -> None:
    """`bulk_update`, in time that grows in line with the rows."""
    if objects:
        table = objects[0]._meta.db_table
        changes = ", ".join(f'"{column}" = new."{column}"' for column in columns)
        source = f"json_populate_recordset(NULL::{table}, %s) new"
        rows = [{column: getattr(row, column) for column in ("id", *columns)} for row in objects]
        execute(f"UPDATE {table} old SET {changes} FROM {source} WHERE old.id = new.id", rows)


@contextmanager
def in_index_order() -> Iterator[None]:
    """For a query that wants the first few runs of each of many jobs.

    PostgreSQL expects the average job's history, and would read and sort a busy one's million rows.
    It would also start parallel workers, which takes 10 ms even if there is nothing to find.
    """
    with transaction.atomic(savepoint=False), connection.cursor() as cursor:
        cursor.execute(
            "SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off;"
            "SET LOCAL max_parallel_workers_per_gather = 0"
        )
        yield


def database_now() -> datetime:
    """Only the database's clock decides anything."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT clock_timestamp()")
        now: datetime = cursor.fetchone()[0]
    return now


def announce(news: News) -> None:
    """Wake the nodes when the transaction commits. Only a hint: they also poll."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_notify(%s, %s)", [CHANNEL, news.value])
