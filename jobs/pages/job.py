"""One job: when it runs next, how it has been doing, and every slot of its history."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from statistics import median
from typing import NamedTuple

from django.conf import settings
from django.core.exceptions import BadRequest
from django.db.models import prefetch_related_objects
from django.http import HttpResponse, HttpResponseRedirect
from django.urls import reverse
from django.utils.http import urlencode
from django.utils.timezone import localtime

from jobs.engine.planning import calendars_for
from jobs.exceptions import NotFound
from jobs.jobfile.writing import in_order, to_yaml
from jobs.models import Job, Role, Run, State, Trigger
from jobs.models.calendar import Calendars
from jobs.models.run import FAILURES
from jobs.operations import pausing
from jobs.operations.watermarks import reset_watermarks
from jobs.pages.audit import latest_changes
from jobs.pages.charts import Chart, Column, column_chart, round_seconds
from jobs.pages.context import Context, action, page
from jobs.pages.job_map import job_map
from jobs.pages.step_grid import step_grid
from jobs.pages.versions import latest_versions
from jobs.queries.pauses import resumed
from jobs.queries.previews import next_times
from jobs.queries.upcoming import next_runs
from jobs.queries.waiting import explain
from jobs.queries.workflows import watermark_rows
from jobs.schedules import Preview, WebhookTrigger
from jobs.schedules.elapsed import duration

SAMPLE = 100  # The latest runs, on which the figures are based.
CHARTED, FEWEST_COLUMNS = 50, 16
LISTED = 20


class Schedule(NamedTuple):
    trigger: Trigger
    times: list[Preview]


@page
def job_page(context: Context, group: str, name: str) -> HttpResponse:
    job = context.job(group, name, include_deleted=True)
    if job.carrier:  # The hidden job under which tasks run has no page of its own.
        return HttpResponseRedirect(f"{reverse('runs')}?{urlencode({'job': str(job)})}")
    history = context.runs.filter(job=job, scheduled_for__lte=context.now)
    runs = list(history.order_by("-scheduled_for", "-pk")[:SAMPLE])
    for run in runs:
        run.job = job
    ran = [run for run in runs if run.state in (State.SUCCEEDED, *FAILURES)]
    durations = [_seconds(run) for run in ran]
    prefetch_related_objects([job], "triggers")
    triggers = list(job.triggers.all())
    calendars = calendars_for(triggers)
    for trigger in triggers:  # The leader finds out only when it is next due.
        trigger.error = trigger.fault_with(calendars) or trigger.error
    written = in_order(job.definition) if job.fault else job.spec.definition
    return context.show(
        "jobs/job.html",
        job=job,
        next_run=next_runs([job]).get(job.pk),
        schedules=[Schedule(t, _next_times(t, calendars, context.now)) for t in triggers],
        webhook_address=_webhook_address(context, job, triggers),
        deliveries=list(job.deliveries.all()[:LISTED]),
        grid=step_grid(job, runs),
        map=job_map(context, job),
        watermarks=watermark_rows(context.actor, job) if job.reads else [],
        group_pause=context.pauses.get(group),
        runs=explain(runs[:LISTED], context.now),
        has_more=len(runs) > LISTED,
        ran=len(ran),
        success=ran and 100 * sum(run.state == State.SUCCEEDED for run in ran) // len(ran),
        typical=median(durations) if ran else None,
        longest=max(durations, default=None),
        versions=latest_versions(context, job),
        changes=latest_changes(context, str(job)),
        last_failure=next((run for run in ran if run.state in FAILURES), None),
        chart=_duration_chart(ran[:CHARTED][::-1]),
        definition=to_yaml(context.actor.shown(written, group)),
    )


def _webhook_address(context: Context, job: Job, triggers: Sequence[Trigger]) -> str:
    if not any(not t.fault and isinstance(t.spec, WebhookTrigger) for t in triggers):
        return ""
    path = reverse("webhook", args=(job.group, job.name))
    site = settings.PUBLIC_URL
    return site + path if site else context.request.build_absolute_uri(path)


def _next_times(trigger: Trigger, calendars: Calendars, now: datetime) -> list[Preview]:
    if not trigger.active or trigger.error:
        return []
    return next_times(trigger, calendars, now, 3)


def _seconds(run: Run) -> float:
    span = run.finished_at - run.started_at if run.finished_at and run.started_at else timedelta()
    return span.total_seconds()


def _duration_chart(runs: Sequence[Run]) -> Chart:
    is_brief = runs and runs[-1].scheduled_for - runs[0].scheduled_for < timedelta(days=1)
    columns = [
        Column(
            f"{localtime(run.scheduled_for):{'%H:%M:%S' if is_brief else '%d %b'}}",
            f"{run.get_state_display()} in {duration(_seconds(run))}",
            [(run.state, _seconds(run))],
            reverse("run", args=[run.pk]),
        )
        for run in runs
    ]
    padding = [Column("", "", [])] * (FEWEST_COLUMNS - len(columns))
    return column_chart("How long the latest runs took", padding + columns, duration, round_seconds)


@action
def reset_watermark(context: Context, group: str, name: str) -> HttpResponse:
    context.actor.require(Role.OPERATOR, [(job := context.job(group, name)).group])
    if not (watermark := context.request.POST.get("watermark")):
        raise BadRequest("name the watermark")
    value = context.request.POST.get(f"to-{watermark}") or None
    reset_watermarks(context.actor, job, watermark, value)
    return context.done(f"Reset {watermark}.")


@action
def pause_trigger(context: Context, paused: bool) -> HttpResponse:
    triggers = context.actor.visible(Trigger.objects.all(), "job__group")
    if not (chosen := list(triggers.filter(pk__in=context.ids("trigger")))):
        raise NotFound("that trigger has been changed or removed")
    pausing.set_triggers_paused(context.actor, chosen, paused)
    jobs = [trigger.job for trigger in chosen]
    return context.done("Paused the trigger." if paused else resumed("the trigger", jobs))
