"""When and where a workflow's steps ran, in a few queries however many steps and items it has."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from django.contrib.postgres.aggregates import ArrayAgg
from django.db.models import Count, Exists, Max, Min, OuterRef, Q, QuerySet

from jobs.engine.workflows.progress import read_progress
from jobs.models import Run, State, Workflow
from jobs.models.run import FAILURES, IS_RUNNING, LIVE
from jobs.queries.waiting import explain
from jobs.queries.workflows import StepRow, step_rows
from jobs.schedules.words import counted

MOST_TRIES = 2000


class Try(NamedTuple):
    """One attempt at a step, or all of a step's items taken together."""

    id: int
    state: str
    pool: str
    nodes: list[str]
    due_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


@dataclass
class StepHistory:
    row: StepRow
    tries: list[Try]  # Oldest first. None of them, until what it needs has ended.
    waits_for: str = ""  # If it is ready, and yet nothing of it runs.

    @property
    def state(self) -> str:
        is_held_up = self.row["state"] == State.RUNNING and self.waits_for
        return State.WAITING if is_held_up else self.row["state"]

    @property
    def nodes(self) -> list[str]:
        return self.tries[-1].nodes if self.tries else []

    @property
    def started_at(self) -> datetime | None:
        return next((each.started_at for each in self.tries if each.started_at), None)

    @property
    def finished_at(self) -> datetime | None:
        return self.tries[-1].finished_at if self.tries and self.state not in LIVE else None


def histories(workflow: Workflow, children: QuerySet[Run], now: datetime) -> dict[str, StepHistory]:
    tries = defaultdict[str, list[Try]](list)
    columns = ("step", "pk", "state", "pool", "node", "due_at", "started_at", "finished_at")
    single = children.filter(position=None).order_by("-pk").values_list(*columns)
    for step, pk, state, pool, node, *times in reversed(list(single[:MOST_TRIES])):
        tries[step].append(Try(pk, state, pool, [node] if node else [], *times))
    steps = {row["name"]: StepHistory(row, tries[row["name"]]) for row in step_rows(workflow)}
    for each in _items_together(children):
        step = steps.get(each["step"])
        # The items that a retry keeps would stretch the step's time back to an earlier attempt.
        if step and (each["parent"] == workflow.pk or step.row["is_kept"]):
            step.tries = [_as_one_try(each, step.row["state"])]
    last = {step.tries[-1].id: step for step in steps.values() if step.tries}
    waiting = [pk for pk, step in last.items() if step.tries[-1].state == State.WAITING]
    if waiting:
        for run, why in explain(list(children.filter(pk__in=waiting, state=State.WAITING)), now):
            last[run.pk].waits_for = why
    return steps


def _items_together(children: QuerySet[Run]) -> Iterable[Mapping[str, Any]]:
    items = children.exclude(position=None).values("step", "parent").order_by("parent")
    return items.annotate(
        first=Min("pk"),
        in_pool=Max("pool"),
        next=Min("pk", filter=Q(state=State.WAITING)),
        running=Count("pk", filter=IS_RUNNING),
        on=ArrayAgg("node", distinct=True, filter=~Q(node=""), default=[]),
        due=Min("due_at"),
        started=Min("started_at"),
        finished=Max("finished_at"),
    )


def _as_one_try(items: Mapping[str, Any], state: str) -> Try:
    is_held_up = items["next"] and not items["running"]
    return Try(
        items["next"] or items["first"],
        State.WAITING if is_held_up else state,
        items["in_pool"],
        items["on"],
        items["due"],
        items["started"],
        None if state in LIVE else items["finished"],
    )


def last_attempts(children: QuerySet[Run]) -> QuerySet[Run]:
    """Without those that their step's `retries` or `recover` has replaced."""
    later = Run.objects.filter(
        slot=OuterRef("slot"), attempt=OuterRef("attempt") + 1, parent=OuterRef("parent")
    )
    return children.filter(~Q(state__in=FAILURES) | ~Exists(later))


def how_far(runs: Iterable[Run]) -> dict[int, str]:
    """By id, for each workflow among them that is under way."""
    going = [run.pk for run in runs if run.is_workflow and run.state == State.RUNNING]
    stored = Workflow.objects.filter(pk__in=going).values_list("pk", "progress")
    return {pk: progress_in_words(progress) for pk, progress in stored}


def progress_in_words(stored: dict[str, Any], only_successes: bool = False) -> str:
    """How many of its steps, or else items, have ended."""
    steps = read_progress(stored)
    if items := steps.get(""):
        ended = items.ended - items.failed if only_successes else items.ended
        return f"{ended:,} of {counted(items.total, 'item')}"
    states = [step.state for step in steps.values() if step.state not in LIVE]
    ended = states.count(State.SUCCEEDED) if only_successes else len(states)
    return f"{ended} of {counted(len(steps), 'step')}"
