"""What a workflow's page adds to a run's: the graph, the chosen step, its items, the timeline."""

import json
from datetime import datetime
from typing import NamedTuple

from django.core.paginator import Page, Paginator
from django.db.models import Case, Count, QuerySet, When
from django.utils.http import urlencode

from jobs.actions.base import Lane
from jobs.engine.workflows.progress import ENDED_AS
from jobs.models import Run, State, Workflow
from jobs.models.run import LIVE
from jobs.pages import ansi
from jobs.pages.context import Context
from jobs.pages.step_timeline import Timeline
from jobs.pages.workflow_graph import GraphStep, lay_out
from jobs.queries.steps import StepHistory, histories, last_attempts, progress_in_words
from jobs.queries.waiting import explain
from jobs.queries.workflows import children_of, shown_values
from jobs.schedules.elapsed import duration
from jobs.schedules.words import counted

ITEMS_ON_A_PAGE = 20
TROUBLE_FIRST = [*ENDED_AS, State.RUNNING, State.WAITING, State.SUCCEEDED]


class Shown(NamedTuple):
    """A run with what it printed and gave, all masked for whoever is asking."""

    run: Run
    output: str
    outputs: dict[str, object]

    @classmethod
    def of(cls, context: Context, run: Run) -> "Shown":
        run = context.actor.shown_run(run)
        output = run.output if run.lane == Lane.CALL else ansi.as_html(run.output)
        return cls(run, output, shown_values(context.actor, run.job.group, run.outputs))


class WorkflowView:
    def __init__(self, context: Context, run: Run, workflow: Workflow) -> None:
        self._context, self._run, self._children = context, run, children_of(run)
        self.progress = progress_in_words(workflow.progress, only_successes=run.state not in LIVE)
        self.steps = histories(workflow, self._children, context.now)
        self.step = self.steps.get(context.query.get("step", "")) or self._most_telling()
        if not self.step:  # Its definition can't be read.
            return
        self.graph = lay_out([*map(self._in_graph, self.steps.values())])
        start, end = run.started_at or run.due_at, run.finished_at or context.now
        self.timeline = Timeline(self.steps, start, end)
        child = self.step.tries[-1].id if self.step.tries else None
        if self.step.row["items"]:
            self.items = Items(context, run, self._children.filter(step=self.step.row["name"]))
            child = self.items.rows[0][0].pk if self.items.rows else None
        self.child = self._shown(child) if child else None

    @property
    def has_always(self) -> bool:
        """Whether a step would still run after a cancel."""
        steps = self.steps.values()
        return any(step.row["when"] == "always" and step.state in LIVE for step in steps)

    def _most_telling(self) -> StepHistory | None:
        """The first that went wrong, or else is under way; or else the last that ran."""
        steps = [*self.steps.values()]
        wrong = [step for step in steps if step.state in ENDED_AS]
        going = [step for step in steps if step.row["state"] == State.RUNNING]
        ran = [step for step in reversed(steps) if step.started_at]
        return next(iter(wrong or going or ran or steps), None)

    def _shown(self, pk: int) -> Shown | None:
        if not (child := Run.objects.defer(None).defer("inputs").filter(pk=pk).first()):
            return None
        child.job = self._run.job
        return Shown.of(self._context, child)

    def _in_graph(self, step: StepHistory) -> GraphStep:
        row = step.row
        return GraphStep(
            row["name"],
            row["needs"],
            row["when"],
            has_items=row["items"] is not None,
            state=step.state,
            note=_note(step, self._context.now),
            link=f"?{urlencode({'step': row['name']})}",
            is_selected=step is self.step,
            is_kept=row["is_kept"],
        )


def _note(step: StepHistory, now: datetime) -> str:
    row = step.row
    if row["is_kept"]:
        return "kept"
    if row["items"] and step.state in LIVE:
        return f"{row['ended']:,} of {row['items']:,}"
    if row["items"] and step.state == State.CANCELLED:
        return "cancelled"
    if row["items"]:
        return f"{row['failed']:,} failed" if row["failed"] else counted(row["items"], "item")
    if step.state in (State.WAITING, State.SKIPPED) or not step.started_at:
        return step.state.replace("_", " ")
    took = duration((step.finished_at or now) - step.started_at)
    return f"{took}, retried" if step.tries[1:] else took


class Items:
    """A page of one step's items, each as its last attempt left it."""

    def __init__(self, context: Context, parent: Run, children: QuerySet[Run]) -> None:
        items = last_attempts(children)
        counts = dict(items.values_list("state").annotate(Count("pk")))
        self.state = asked if (asked := context.query.get("state")) in TROUBLE_FIRST else ""
        # The chosen state stays on offer when its last item has moved on.
        self.counts = {s: counts.get(s, 0) for s in TROUBLE_FIRST if s in counts or s == self.state}
        self.total = sum(counts.values())
        matches = counts.get(self.state, 0) if self.state else self.total
        self.page: Page[int] = Paginator(range(matches), ITEMS_ON_A_PAGE).get_page(
            context.query.get("page")
        )
        rank = Case(*(When(state=state, then=n) for n, state in enumerate(TROUBLE_FIRST)))
        wanted = items.filter(state=self.state) if self.state else items
        start = (self.page.number - 1) * ITEMS_ON_A_PAGE
        # The first is the one whose output is shown, and a kept one ran the step as it used to be.
        in_order = wanted.order_by(rank, "-parent_id", "position").values_list("pk", flat=True)
        ids = list(in_order[start : start + ITEMS_ON_A_PAGE])
        by_id = Run.objects.defer("output").in_bulk(ids)
        self.rows = explain([by_id[pk] for pk in ids if pk in by_id], context.now)
        for run, _ in self.rows:
            item = json.loads(run.item or "null")
            run.item = json.dumps(context.actor.shown(item, parent.job.group))
