"""The history of runs, a run's own page, and cancelling and retrying."""

from collections.abc import Iterator

from django.core.exceptions import BadRequest
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.utils.timezone import get_current_timezone

from jobs.engine.workflows.advancing import NEVER
from jobs.exceptions import Conflict, NotFound
from jobs.models import Run, State
from jobs.models.run import LIVE
from jobs.operations import running
from jobs.pages import run_csv
from jobs.pages.charts import percent
from jobs.pages.context import Context, action, page
from jobs.pages.run_search import RunSearch
from jobs.pages.workflow_run import Shown, WorkflowView
from jobs.queries.waiting import explain
from jobs.queries.workflows import all_child_rows, children_of, workflow_of

PAGE_SIZE = 50


@page
def run_list(context: Context) -> HttpResponse:
    history = RunSearch(context)
    runs, older = history.page(history.wanted.get("before"), PAGE_SIZE)
    return context.show(
        "runs/list.html",
        history=history,
        runs=explain(runs, context.now),
        older=older,
        cursor=older and str(older),
        stopped_early=older and len(runs) < PAGE_SIZE,
    )


@page
def export(context: Context) -> StreamingHttpResponse:
    history = RunSearch(context)
    if history.filters.errors:
        raise BadRequest(history.filters.errors.as_text())
    return _download(run_csv.lines(history, get_current_timezone()), "runs.csv")


@page
def export_steps(context: Context, pk: int) -> StreamingHttpResponse:
    parent = get_object_or_404(context.runs.select_related("job"), pk=pk)
    rows = all_child_rows(context.actor, parent, children_of(parent).order_by("pk"))
    return _download(run_csv.lines_of_children(rows, get_current_timezone()), f"run-{pk}.csv")


def _download(lines: Iterator[str], name: str) -> StreamingHttpResponse:
    return StreamingHttpResponse(
        lines,
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": f'attachment; filename="{name}"'},
    )


@page
def run_page(context: Context, pk: int) -> HttpResponse:
    run = get_object_or_404(context.runs.defer(None).select_related("job"), pk=pk)
    attempts = list(context.runs.filter(slot=run.slot).order_by("-attempt")[:50])[::-1]
    explained = explain([run, *attempts], context.now)
    start = run.started_at or run.finished_at or context.now
    waited = max(0, (start - run.due_at).total_seconds())
    ran = ((run.finished_at or context.now) - start).total_seconds()
    leader = run.origin.removeprefix("run ") if run.cause == "follower" else ""
    parent = context.runs.filter(pk=run.parent_id).first() if run.parent_id else None
    workflow = WorkflowView(context, run, row) if (row := workflow_of(run)) else None
    later = attempts[-1] if attempts[-1] != run else None
    can_retry = not run.job.deleted_at and attempts[-1].state not in LIVE
    has_steps_to_retry = can_retry and not later and (workflow or parent) and not run.job.fault
    run, output, outputs = Shown.of(context, run)
    return context.show(
        "runs/run.html",
        run=run,
        output=output,
        outputs=outputs,
        parent=parent,
        scheduled_for=(parent or run).scheduled_for,
        version=(parent or run).version,
        workflow=workflow,
        if_cancelled=_if_cancelled(run, workflow),
        why=explained[0][1],
        attempts=explained[1:],
        is_live=run.state in LIVE,
        is_held=run.state == State.WAITING and hasattr(run, "hold"),
        later=later,
        can_backfill=run.count > 1 and not run.job.deleted_at,
        can_retry=can_retry,
        # A retry is of the job as it is now, in which a step may have another name, or be gone.
        can_retry_from=[step.name for step in run.job.spec.steps] if has_steps_to_retry else [],
        leader=leader if leader.isdigit() else None,
        has_deadline=run.awaits_until not in (None, NEVER),
        waited=waited,
        ran=ran,
        waited_share=percent(min(max(waited / (waited + ran or 1), 0.01), 0.99)),
    )


def _if_cancelled(run: Run, workflow: WorkflowView | None) -> str:
    if workflow and workflow.has_always:
        return (
            "Its steps are stopped, except those that always run. A second cancel stops them too."
        )
    if run.parent_id and run.step:
        return "It is stopped and not retried, and the steps that need it are skipped."
    return "Its work is stopped wherever it has got to, and it is not retried."


def _chosen(context: Context) -> list[Run]:
    if not (runs := list(context.runs.filter(pk__in=context.ids("run")))):
        raise NotFound("that run is no longer in the history")
    return runs


@action
def cancel(context: Context) -> HttpResponse:
    running.cancel(context.actor, _chosen(context))
    return context.done("Cancelled.")


@action
def retry(context: Context) -> HttpResponse:
    start = context.query.get("from") or None
    with context.confirming() as confirm:
        if not (new := running.rerun(context.actor, _chosen(context)[:1], start=start)):
            raise Conflict("someone else has just retried it")
        before = context.runs.filter(slot=new[0].slot, attempt=new[0].attempt - 1)
        if start:
            confirm(
                f"Run {start} again?",
                "So do the steps that need it, and any that did not succeed in attempt "
                f"{new[0].attempt - 1}. The rest are kept.",
            )
        elif done := before.filter(state=State.SUCCEEDED).first():
            confirm(
                "Do this work a second time?",
                f"Attempt {done.attempt} (run {done.pk}) has already succeeded.",
            )
        return context.done("Trying again.", reverse("run", args=[new[0].pk]))
    return context.back("Retry from here" if start else "Run again")
