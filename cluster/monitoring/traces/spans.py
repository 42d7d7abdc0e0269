"""A run as a span.

A span holds names, numbers and states. A run's reason, command, params, item and output are left
out, since any of them can hold a credential that Tickwell does not know of.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from typing import NamedTuple

from django.conf import settings
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanKind, Status, StatusCode

from cluster.database.statements import brief_transaction
from jobs.actions.base import Lane
from jobs.engine.sql import execute
from jobs.models import Cause, State
from jobs.models.run import FAILURES
from jobs.tracing import is_sampled, tracer
from jobs.tracing.sampling import context_of

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
ERRORS = (*FAILURES, State.EXPIRED, State.MISSED)

# The columns are those of `EndedRun`.
READ = """
SELECT run.id, run.slot::text, attempt, traceparent, job."group", job.name,
    (SELECT work#>>'{python,function}' FROM jobs_task WHERE id = task_id AND carrier),
    task_id, parent_id, step, position, run.version, cause, state, run.lane, run.pool, node, code,
    scheduled_for, due_at, started_at, finished_at
FROM jobs_run run JOIN jobs_job job ON job.id = job_id
WHERE run.id = ANY(ARRAY(SELECT json_array_elements_text(%s)::bigint)) AND finished_at IS NOT NULL
ORDER BY run.id
"""


class EndedRun(NamedTuple):
    id: int
    slot: str
    attempt: int
    traceparent: str | None
    group: str
    name: str
    function: str | None  # Of a task with an action of its own.
    task: int | None
    parent: int | None
    step: str | None
    position: int | None
    version: int | None
    cause: str
    state: str
    lane: str
    pool: str
    node: str
    code: int | None
    scheduled_for: datetime | None
    due_at: datetime
    started_at: datetime | None
    finished_at: datetime


class Spans:
    def __init__(self) -> None:
        is_named = SERVICE_NAME in OTELResourceDetector().detect().attributes
        self._resource = Resource.create({} if is_named else {SERVICE_NAME: "tickwell"})
        self._scope = InstrumentationScope("tickwell", version("tickwell"))

    def of(self, run_ids: Sequence[int]) -> list[ReadableSpan]:
        """Of those runs that are sampled."""
        with brief_transaction():
            rows = execute(READ, run_ids)
        return [span for row in rows if (span := self._span(EndedRun._make(row)))]

    def _span(self, run: EndedRun) -> ReadableSpan | None:
        if not is_sampled(own := tracer.span_of(run.slot, run.attempt, run.traceparent)):
            return None
        part = run.step if run.parent else run.function
        is_error = run.state in ERRORS
        return ReadableSpan(
            f"{run.group}/{run.name} {part or ''}".strip(),
            context_of(own, is_remote=False),
            context_of(run.traceparent, is_remote=not run.parent) if run.traceparent else None,
            self._resource,
            _attributes(run),
            links=_attempt_before(run),
            kind=SpanKind.CLIENT if run.lane == Lane.CALL else SpanKind.INTERNAL,
            status=Status(StatusCode.ERROR, run.state) if is_error else Status(),
            start_time=_nanoseconds(run.started_at or run.finished_at),
            end_time=_nanoseconds(run.finished_at),
            instrumentation_scope=self._scope,
        )


def _attributes(run: EndedRun) -> dict[str, str | int | float]:
    lateness = (run.started_at - run.due_at).total_seconds() if run.started_at else None
    facts: dict[str, str | int | float | None] = {
        "job": f"{run.group}/{run.name}",
        "job.group": run.group,
        "job.version": run.version,
        "task.id": run.task,
        "step": run.step if run.parent else None,
        "item.position": run.position,
        "node": run.node,
        "run.id": run.id,
        "run.key": run.slot,
        "run.attempt": run.attempt,
        "run.cause": run.cause,
        "run.state": run.state,
        "run.code": run.code,
        "run.lane": run.lane,
        "run.pool": run.pool,
        "run.scheduled_for": run.scheduled_for.isoformat() if run.scheduled_for else None,
        "run.lateness_seconds": lateness,
        "run.link": settings.PUBLIC_URL and f"{settings.PUBLIC_URL}/runs/{run.id}/",
    }
    return {
        f"tickwell.{key}": fact for key, fact in facts.items() if fact is not None and fact != ""
    }


def _attempt_before(run: EndedRun) -> list[Link]:
    """Only an automatic attempt is known to continue the same span as the one before it."""
    if run.cause not in (Cause.RETRY, Cause.RECOVERY):
        return []
    before = tracer.span_of(run.slot, run.attempt - 1, run.traceparent)
    return [Link(context_of(before, is_remote=False))]


def _nanoseconds(instant: datetime) -> int:
    return (instant - EPOCH) // timedelta(microseconds=1) * 1000
