"""The history of runs, a run's own page, and cancelling and retrying."""

import csv
import io
from collections.abc import Iterator
from datetime import datetime

from django.core.exceptions import BadRequest
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from jobs.models import Run
from jobs.models.run import LIVE
from jobs.operations import running
from jobs.pages.charts import percent
from jobs.pages.history import History
from jobs.pages.visits import Visit, action, page
from jobs.pages.waiting import explain
from jobs.problems import NotFound

PAGE_SIZE = 50
CSV_COLUMNS = (
    *("id", "job", "state", "reason", "attempt", "cause", "node", "code", "count"),
    *("scheduled_for", "started_at", "finished_at", "task"),
)


@page
def run_list(visit: Visit) -> HttpResponse:
    history = History(visit)
    runs, older = history.page(history.wanted.get("before"), PAGE_SIZE)
    return visit.show(
        "runs/list.html",
        history=history,
        runs=explain(runs, visit.now),
        older=older,
        cursor=older and str(older),
        stopped_early=older and len(runs) < PAGE_SIZE,
    )


@page
def export(visit: Visit) -> StreamingHttpResponse:
    history = History(visit)
    if history.filters.errors:
        raise BadRequest(history.filters.errors.as_text())
    return StreamingHttpResponse(
        _csv(history),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": 'attachment; filename="runs.csv"'},
    )


def _csv(history: History) -> Iterator[str]:
    yield "\N{BYTE ORDER MARK}" + ",".join(CSV_COLUMNS) + "\r\n"  # Excel needs it to read UTF-8.
    cursor = None
    while True:
        runs, cursor = history.page(cursor, 2000)
        csv.writer(text := io.StringIO()).writerows(
            [_cell(getattr(run, column)) for column in CSV_COLUMNS] for run in runs
        )
        yield text.getvalue()
        if not cursor:
            return


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if value is None or isinstance(value, int):
        return value
    # A spreadsheet would take these for a formula.
    return f"'{value}" if str(value).lstrip().startswith(("=", "+", "-", "@")) else value


@page
def run_page(visit: Visit, pk: int) -> HttpResponse:
    run = get_object_or_404(visit.runs.defer(None).select_related("job"), pk=pk)
    attempts = list(visit.runs.filter(slot=run.slot).order_by("-attempt")[:50])[::-1]
    explained = explain([run, *attempts], visit.now)
    start = run.started_at or run.finished_at or visit.now
    waited = max(0, (start - run.due_at).total_seconds())
    ran = ((run.finished_at or visit.now) - start).total_seconds()
    parent = run.origin.removeprefix("run ") if run.cause == "follower" else ""
    return visit.show(
        "runs/run.html",
        run=visit.actor.shown_run(run),
        why=explained[0][1],
        attempts=explained[1:],
        is_live=run.state in LIVE,
        can_retry=not run.job.deleted_at and attempts[-1].state not in LIVE,
        parent=parent if parent.isdigit() else None,
        waited=waited,
        ran=ran,
        waited_share=percent(min(max(waited / (waited + ran or 1), 0.01), 0.99)),
    )


def _chosen(visit: Visit) -> list[Run]:
    if not (runs := list(visit.runs.filter(pk__in=visit.ids("run")))):
        raise NotFound("that run is no longer in the history")
    return runs


@action
def cancel(visit: Visit) -> HttpResponse:
    running.cancel(visit.actor, _chosen(visit))
    return visit.done("Cancelled.")


@action
def retry(visit: Visit) -> HttpResponse:
    new = running.rerun(visit.actor, _chosen(visit))
    return visit.done("Trying again.", reverse("run", args=[new[0].pk]) if new else None)
