"""A job's steps by its recent runs, in which the step that keeps failing stands out."""

from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

from django.urls import reverse
from django.utils.http import urlencode
from django.utils.safestring import SafeString

from jobs.engine.workflows.progress import Steps, read_progress
from jobs.models import Job, Run, Workflow
from jobs.models.run import FAILURES
from jobs.pages.workflow_graph import Graph, GraphStep, lay_out
from jobs.specs.steps import needs_of

MOST_RUNS, MOST_CELLS = 16, 2000


class Row(NamedTuple):
    name: str
    cells: SafeString
    failures: int


class Grid(NamedTuple):
    graph: Graph
    runs: list[Run]  # Oldest first.
    rows: list[Row]


def step_grid(job: Job, newest_first: Sequence[Run]) -> Grid | None:
    """The steps are those that it has now. A run that had no such step leaves a gap."""
    if job.fault or not (steps := job.spec.steps):
        return None
    runs = [run for run in newest_first if run.is_workflow and run.started_at]
    runs = runs[: min(MOST_RUNS, MOST_CELLS // len(steps))][::-1]
    stored = Workflow.objects.filter(pk__in=[run.pk for run in runs])
    progress = {pk: read_progress(each) for pk, each in stored.values_list("pk", "progress")}
    columns = [(run.pk, reverse("run", args=[run.pk]), progress.get(run.pk, {})) for run in runs]
    rows = [
        Row(
            step.name,
            SafeString("".join(_cells(step.name, columns))),
            sum(
                each[step.name].state in FAILURES for each in progress.values() if step.name in each
            ),
        )
        for step in steps
    ]
    needs = needs_of(steps)
    graph = lay_out([GraphStep(s.name, needs[s.name], s.when, bool(s.for_each)) for s in steps])
    return Grid(graph, runs, rows)


def _cells(name: str, columns: Sequence[tuple[int, str, Steps]]) -> Iterator[str]:
    """Built here, because a template is slow over thousands of them."""
    query = urlencode({"step": name})
    for pk, url, progress in columns:
        if step := progress.get(name):
            state = "kept" if step.is_kept else escape(step.state)
            title = f"Run {pk}: {state.replace('_', ' ')}"
            yield f'<a class="{state}" href="{url}?{query}" title="{title}" tabindex="-1"></a>'
        else:
            yield "<i></i>"
