"""Starting runs, reading the history, cancelling and retrying."""

from typing import Annotated, Any

from django.http import HttpResponse
from ninja import Query, Router, Schema
from ninja.params.functions import Header
from pydantic import Field, JsonValue

from jobs.actions.base import Lane
from jobs.api.names import warn_of_unknown
from jobs.api.paging import Page, Paging, page_of
from jobs.api.request import JOB_PATH, ApiRequest, Id
from jobs.engine.sql import database_now
from jobs.exceptions import Conflict, Invalid, NotFound, Problem
from jobs.models import Run, State
from jobs.operations import running
from jobs.operations.access import Actor
from jobs.queries.cursor import Cursor
from jobs.queries.history import STATE_FILTERS, Filters, History, job_to_search
from jobs.queries.jobs import find_job
from jobs.queries.rows import RunRow, run_rows
from jobs.queries.runs import find_run, later_attempts
from jobs.queries.step_news import StepNews, step_news
from jobs.queries.waiting import explain
from jobs.queries.workflows import (
    RowWithOutputs,
    StepRow,
    child_rows,
    matching_children,
    shown_values,
    step_rows,
    workflow_of,
)
from jobs.schedules import Duration
from jobs.schedules.triggers.base import Instant
from jobs.specs.strict import Strict
from jobs.specs.values import Params

router = Router(tags=["Runs"])

TEXT = "text/plain; charset=utf-8"
IDEMPOTENCY_KEY: Any = Header(
    "", alias="Idempotency-Key", max_length=255, description="A repeat gives the same run again."
)
StateName = Annotated[str, Field(json_schema_extra={"enum": [*STATE_FILTERS]})]


class RunFilters(Paging):
    job: str = Field("", max_length=500, description="group/name. It may have been deleted.")
    q: str = Field("", max_length=200, description="Words in the job's group or name.")
    state: list[StateName] = Field([], max_length=20, description="May be repeated.")
    node: str = Field("", max_length=200)
    since: Instant | None = Field(None, description="Scheduled for this time or later.")
    until: Instant | None = Field(None, description="Scheduled for this time or earlier.")
    last: Duration | None = Field(None, description="Scheduled within so long, such as 1h.")
    parent: int | None = Field(
        None,
        ge=1,
        lt=2**63,
        description="This workflow's steps and items, oldest first, with their outputs.",
    )
    step: str = Field("", max_length=200, description="With `parent`: only this step's.")


class RunDetail(RunRow):
    key: str
    origin: str
    params: dict[str, JsonValue]
    command: str
    output: str
    outputs: dict[str, JsonValue]
    steps: list[StepRow]
    retried_as: int | None  # If it failed and was retried, the latest attempt.
    next_attempt: int | None  # The one after this, however this one ended.
    subject: str  # What it is a run of, in words.
    is_workflow: bool
    exit_code: int | None  # `code`, unless that is an HTTP status.
    waiting_for: str | None  # Only with `explain`.


class Explaining(Schema):
    explain: bool = Field(False, description="If it is waiting, say why in `waiting_for`.")


class OneStep(Schema):
    name: str = Field("", max_length=200, description="Empty for a job with only `for_each`.")


class RetryRequest(Strict):
    start: str | None = Field(
        None, alias="from", max_length=200, description="Repeat this step too, and all after it."
    )


class RunRequest(Strict):
    params: Params = Field({}, description="These go on top of the job's, for this run only.")


class Backfill(Strict):
    start: Instant
    end: Instant
    again: bool = Field(False, description="Also repeat the slots that succeeded.")


class Backfilled(Schema):
    runs: int = Field(description="How many were added.")


def _parse(actor: Actor, given: RunFilters) -> tuple[Filters, Cursor | None]:
    problems, cursor, job = [], None, None
    for unknown_state in {*given.state} - {"", *STATE_FILTERS}:
        message = f"Select a valid choice. {unknown_state} is not one of the available choices."
        problems.append(Problem(("state",), message))
    try:
        cursor = Cursor.parse(given.cursor) if given.cursor and not given.parent else None
    except ValueError as error:
        problems.append(Problem(("cursor",), str(error)))
    try:
        job = job_to_search(actor, typed) if (typed := given.job.strip()) else None
    except NotFound as unknown:
        problems.append(Problem(("job",), str(unknown)))
    others = ("job", "q", "since", "until", "last") if given.parent else ("step",)
    rule = "can't be used with parent" if given.parent else "needs parent"
    problems += [Problem((name,), rule) for name in others if getattr(given, name)]
    if problems:
        raise Invalid(problems)
    states = [*dict.fromkeys(each for name in given.state for each in STATE_FILTERS.get(name, ()))]
    node = given.node.strip()
    times = {name: getattr(given, name) for name in ("since", "until", "last")}
    return Filters(job=job, name=given.q.strip(), states=states, node=node, **times), cursor


def _row(number: int) -> RunRow:
    return run_rows(Run.objects.filter(pk=number))[0]


@router.post(f"{JOB_PATH}/run", response={201: RunRow})
def run_job(
    request: ApiRequest,
    group: str,
    name: str,
    body: RunRequest | None = None,
    key: str = IDEMPOTENCY_KEY,
) -> RunRow:
    """Starts it now, even if it is paused."""
    job = find_job(request.auth, name, group=group)
    return _row(running.run_now(request.auth, [job], body.params if body else None, key)[0].pk)


@router.post(f"{JOB_PATH}/backfill", response=Backfilled)
def backfill_job(request: ApiRequest, group: str, name: str, body: Backfill) -> Backfilled:
    """Runs every slot of its schedule in a range of the past, oldest first, one at a time."""
    job = find_job(request.auth, name, group=group)
    return Backfilled(runs=running.backfill(request.auth, job, body.start, body.end, body.again))


@router.get("runs", response=Page[RowWithOutputs])
def list_runs(
    request: ApiRequest, filters: Query[RunFilters], response: HttpResponse
) -> dict[str, Any]:
    """What is or was due, newest first. A page may be short, or empty, before the last."""
    wanted, before = _parse(request.auth, filters)
    warn_of_unknown(request, response, {"nodes": wanted.node})
    if filters.parent:
        parent = find_run(request.auth, filters.parent)
        children = matching_children(parent, wanted.states, wanted.node, filters.step).only("pk")
        return page_of(
            children,
            filters,
            ["pk"],
            lambda runs: child_rows(request.auth, parent, [run.pk for run in runs]),
        )
    rows, older = History(request.auth, wanted).page_of_rows(before, filters.limit)
    return {"items": rows, "next": str(older) if older else None}


@router.get("runs/{id}", response=RunDetail)
def get_run(request: ApiRequest, id: Id, options: Query[Explaining]) -> RunDetail:  # noqa: A002
    """With its request or command, and what it has printed or been answered so far."""
    # The state is read before the output, so that a run shown as ended has all of its output.
    row = _row(find_run(request.auth, id).pk)
    run = request.auth.shown_run(find_run(request.auth, id))
    row["item"] = request.auth.shown(row["item"], run.job.group)
    retry = later_attempts([run]).get(run.pk)
    following = Run.objects.filter(slot=run.slot, attempt=run.attempt + 1)
    explains = options.explain and run.state == State.WAITING
    return RunDetail(
        **row,
        key=str(run.slot),
        origin=run.origin,
        params=run.params or {},
        command=run.command,
        output=run.output,
        outputs=shown_values(request.auth, run.job.group, run.outputs),
        steps=step_rows(workflow) if (workflow := workflow_of(run)) else [],
        retried_as=retry.pk if retry else None,
        next_attempt=following.values_list("pk", flat=True).first() if run.finished_at else None,
        subject=run.subject,
        is_workflow=run.is_workflow,
        exit_code=None if run.lane == Lane.CALL else row["code"],
        waiting_for=explain([run], database_now())[0][1] if explains else None,
    )


@router.get("runs/{id}/step", response=StepNews)
def get_step(request: ApiRequest, id: Id, step: Query[OneStep]) -> StepNews:  # noqa: A002
    """A workflow's step in words. Once it has ended, what it or a few of its items printed."""
    return step_news(request.auth, find_run(request.auth, id), step.name)


@router.get(
    "runs/{id}/output",
    openapi_extra={"responses": {200: {"content": {"text/plain": {"schema": {"type": "string"}}}}}},
)
def get_run_output(request: ApiRequest, id: Id) -> HttpResponse:  # noqa: A002
    """The output alone, as text."""
    return HttpResponse(request.auth.shown_run(find_run(request.auth, id)).output, TEXT)


@router.post("runs/{id}/cancel", response=RunRow)
def cancel_run(request: ApiRequest, id: Id) -> RunRow:  # noqa: A002
    """A running one is still `running` until its node has stopped it. One that ended is a 409."""
    running.cancel(request.auth, [find_run(request.auth, id)])
    return _row(id)


@router.post("runs/{id}/retry", response={201: RunRow})
def retry_run(request: ApiRequest, id: Id, body: RetryRequest | None = None) -> RunRow:  # noqa: A002
    """One more attempt at its slot. The reply is the new run.

    A workflow keeps the steps that succeeded. Retrying one of its steps retries the workflow.
    """
    run, start = find_run(request.auth, id), body.start if body else None
    if not (new := running.rerun(request.auth, [run], start=start)):
        raise Conflict("another attempt has just been added")
    return _row(new[0].pk)
