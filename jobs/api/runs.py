"""Starting runs, reading the history, cancelling and retrying."""

from typing import Any

from django.http import HttpResponse, QueryDict
from ninja import Query, Router, Schema
from ninja.params.functions import Header
from pydantic import Field, JsonValue

from jobs.api.finding import job_named, run_numbered
from jobs.api.jobs import JOB
from jobs.api.paging import Page, Paging
from jobs.api.request import ApiRequest, Id
from jobs.exceptions import Conflict, Invalid, Problem
from jobs.models import Run
from jobs.operations import running
from jobs.operations.access import Actor
from jobs.pages.context import Context
from jobs.queries.history import NEWEST_FIRST, STATES, History
from jobs.queries.rows import RunRow, run_rows
from jobs.schedules.triggers.base import Instant
from jobs.specs.strict import Strict
from jobs.specs.values import Params

router = Router(tags=["Runs"])

TEXT = "text/plain; charset=utf-8"
IDEMPOTENCY_KEY: Any = Header(
    "", alias="Idempotency-Key", max_length=255, description="A repeat gives the same run again."
)


class RunFilters(Paging):
    job: str = Field("", max_length=500, description="group/name. It may have been deleted.")
    state: str = Field("", json_schema_extra={"enum": [*STATES]})
    node: str = Field("", max_length=200)
    since: Instant | None = Field(None, description="Scheduled for this time or later.")
    until: Instant | None = Field(None, description="Scheduled for this time or earlier.")


class RunDetail(RunRow):
    key: str
    origin: str
    params: dict[str, JsonValue]
    command: str
    output: str


class RunRequest(Strict):
    params: Params = Field({}, description="These go on top of the job's, for this run only.")


class Backfill(Strict):
    start: Instant
    end: Instant
    again: bool = Field(False, description="Also repeat the slots that succeeded.")


class Backfilled(Schema):
    runs: int = Field(description="How many were added.")


class _Search(Context):
    """A call, as the history's search takes it."""

    def __init__(self, actor: Actor, filters: RunFilters) -> None:
        self.actor, self.query = actor, QueryDict(mutable=True)  # type: ignore[assignment]
        wanted = filters.model_dump(mode="json", exclude_none=True)
        self.query.update(wanted | {"before": filters.cursor})


def _row(number: int) -> RunRow:
    return run_rows(Run.objects.filter(pk=number))[0]


@router.post(f"{JOB}/run", response={201: RunRow})
def run_job(
    request: ApiRequest,
    group: str,
    name: str,
    body: RunRequest | None = None,
    key: str = IDEMPOTENCY_KEY,
) -> RunRow:
    """Starts it now, even if it is paused."""
    job = job_named(request.auth, group, name)
    return _row(running.run_now(request.auth, [job], body.params if body else None, key)[0].pk)


@router.post(f"{JOB}/backfill", response=Backfilled)
def backfill_job(request: ApiRequest, group: str, name: str, body: Backfill) -> Backfilled:
    """Runs every slot of its schedule in a range of the past, oldest first, one at a time."""
    job = job_named(request.auth, group, name)
    return Backfilled(runs=running.backfill(request.auth, job, body.start, body.end, body.again))


@router.get("runs", response=Page[RunRow])
def list_runs(request: ApiRequest, filters: Query[RunFilters]) -> dict[str, Any]:
    """What is or was due, newest first. A page may be short, or empty, before the last."""
    history = History(_Search(request.auth, filters))
    if errors := history.filters.errors:
        raise Invalid(
            Problem(("cursor" if field == "before" else field,), str(messages[0]))
            for field, messages in errors.items()
        )
    runs, older = history.page(history.wanted["before"], filters.limit)
    found = Run.objects.filter(pk__in=[run.pk for run in runs]).order_by(*NEWEST_FIRST)
    return {"items": run_rows(found), "next": str(older) if older else None}


@router.get("runs/{id}", response=RunDetail)
def get_run(request: ApiRequest, id: Id) -> RunDetail:  # noqa: A002
    """With its request or command, and what it has printed or been answered so far."""
    row = _row(run_numbered(request.auth, id).pk)  # First: a run that has ended has all its output.
    run = request.auth.shown_run(run_numbered(request.auth, id))
    return RunDetail(
        **row,
        key=str(run.slot),
        origin=run.origin,
        params=run.params or {},
        command=run.command,
        output=run.output,
    )


@router.get(
    "runs/{id}/output",
    openapi_extra={"responses": {200: {"content": {"text/plain": {"schema": {"type": "string"}}}}}},
)
def get_run_output(request: ApiRequest, id: Id) -> HttpResponse:  # noqa: A002
    """The output alone, as text."""
    return HttpResponse(request.auth.shown_run(run_numbered(request.auth, id)).output, TEXT)


@router.post("runs/{id}/cancel", response=RunRow)
def cancel_run(request: ApiRequest, id: Id) -> RunRow:  # noqa: A002
    """A running one is still `running` until its node has stopped it. One that ended is a 409."""
    running.cancel(request.auth, [run_numbered(request.auth, id)])
    return _row(id)


@router.post("runs/{id}/retry", response={201: RunRow})
def retry_run(request: ApiRequest, id: Id) -> RunRow:  # noqa: A002
    """One more attempt at its slot. The reply is the new run."""
    if not (new := running.rerun(request.auth, [run_numbered(request.auth, id)])):
        raise Conflict("another attempt has just been added")
    return _row(new[0].pk)
