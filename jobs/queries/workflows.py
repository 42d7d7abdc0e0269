"""A workflow's steps and children, and the values that runs hand on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache, reduce
from operator import or_
from typing import Any, NotRequired, cast

from django.db.models import Q, QuerySet
from pydantic import JsonValue
from typing_extensions import TypedDict

from jobs.actions.base import Lane
from jobs.engine import watermarks
from jobs.engine.workflows.plan import Plan, plan_for
from jobs.engine.workflows.progress import read_progress
from jobs.exceptions import Refusal
from jobs.models import Job, Run, State, Workflow
from jobs.models.run import IS_RUNNING
from jobs.models.secret import outputs_key
from jobs.models.values import Key, Values
from jobs.operations.access import Actor
from jobs.queries.rows import RunRow, run_rows
from jobs.specs.job import JobSpec

MOST_ATTEMPTS = 1000
ROWS_AT_ONCE = 500


class RowWithOutputs(RunRow):
    outputs: NotRequired[dict[str, JsonValue]]  # Only a list of a workflow's children has them.


class StepRow(TypedDict):
    name: str  # Empty for a job with `for_each` and no steps.
    needs: list[str]
    when: str
    state: str
    reason: str
    is_kept: bool  # It succeeded in an earlier attempt.
    items: int | None  # With `for_each`: how many there are, have ended and have failed.
    ended: int
    failed: int


class WatermarkRow(TypedDict):
    name: str
    value: JsonValue  # Null until a run gives it, and after a reset.
    as_of: datetime | None
    origin: str


def workflows_under_way() -> Iterator[tuple[int, JobSpec]]:
    """Each one's run, with the definition that it started with."""
    running = Run.objects.filter(IS_RUNNING, lane=Lane.WORKFLOW).values("pk")
    for workflow in Workflow.objects.filter(pk__in=running).only("definition").iterator():
        if not workflow.fault:
            yield workflow.pk, workflow.spec


def workflow_of(run: Run) -> Workflow | None:
    """None until it has started, and for a run with one action."""
    return Workflow.objects.defer("items").filter(pk=run.pk).first() if run.is_workflow else None


def plan_of(workflow: Workflow) -> Plan:
    return plan_for(workflow.digest, lambda: workflow.spec)


def step_rows(workflow: Workflow) -> list[StepRow]:
    """In the order of the file. A step is `running` from when it has a child, which may wait."""
    try:
        plan, steps = plan_of(workflow), read_progress(workflow.progress)
    except Refusal:
        return []
    return [
        StepRow(
            name=name,
            needs=step.needs,
            when=step.when,
            state=(progress := steps[name]).state,
            reason=progress.reason,
            is_kept=progress.is_kept,
            items=progress.total if step.for_each and progress.items else None,
            ended=progress.ended,
            failed=progress.failed,
        )
        for name, step in plan.steps.items()
    ]


def children_of(run: Run) -> QuerySet[Run]:
    """Every attempt of its steps and items, with the successes that it kept from earlier ones."""
    own, workflow = Q(parent=run.pk), workflow_of(run) if run.attempt > 1 else None
    if not workflow:
        return Run.objects.filter(own)
    attempts = Run.objects.filter(slot=run.slot, attempt__lt=run.attempt).order_by("-attempt")
    earlier = list(attempts.values_list("pk", flat=True)[:MOST_ATTEMPTS])
    steps_since = defaultdict[int, list[str]](list)
    for name, each in read_progress(workflow.progress).items():
        steps_since[each.since].append(name)
    kept = (
        Q(step__in=names, parent__in=[pk for pk in earlier if pk >= since], state=State.SUCCEEDED)
        for since, names in steps_since.items()
        if since
    )
    return Run.objects.filter(reduce(or_, kept, own))


def matching_children(
    parent: Run, states: Sequence[State] = (), node: str = "", step: str = ""
) -> QuerySet[Run]:
    wanted = {"state__in": states, "node": node, "step": step}
    return children_of(parent).filter(**{name: value for name, value in wanted.items() if value})


def child_rows(actor: Actor, parent: Run, ids: Sequence[int]) -> list[RowWithOutputs]:
    children, group = Run.objects.filter(pk__in=ids).order_by("pk"), parent.job.group
    packed, key = dict(children.values_list("pk", "outputs")), cache(outputs_key)
    rows = cast(list[RowWithOutputs], run_rows(children))
    for row in rows:
        row["outputs"] = shown_values(actor, group, packed.get(row["id"]), key)
        row["item"] = actor.shown(row["item"], group)
    return rows


def all_child_rows(actor: Actor, parent: Run, children: QuerySet[Run]) -> Iterator[RowWithOutputs]:
    """A few at a time, as each can have large outputs."""
    ids = list(children.values_list("pk", flat=True))
    for start in range(0, len(ids), ROWS_AT_ONCE):
        yield from child_rows(actor, parent, ids[start : start + ROWS_AT_ONCE])


def shown_values(actor: Actor, group: str, packed: str | None, key: Key = outputs_key) -> Any:
    """Without secrets, and without what looks like a credential unless the actor may edit."""
    try:
        return actor.shown(Values.unpacked(packed, key).masked(), group)
    except Refusal as refusal:
        return {"": f"[{refusal}]"}


def watermark_rows(actor: Actor, job: Job) -> list[WatermarkRow]:
    """One for each that the job refers to."""
    marks = {mark.name: mark for mark in watermarks.current(job)}
    rows = []
    for name in watermarks.watermarks_in(job.reads):
        row = WatermarkRow(name=name, value=None, as_of=None, origin="")
        if mark := marks.get(name):
            value = next(iter(shown_values(actor, job.group, mark.value).values()), None)
            shown = actor.shown({name: value}, job.group)[name]
            row = WatermarkRow(name=name, value=shown, as_of=mark.as_of, origin=mark.origin)
        rows.append(row)
    return rows
