"""The list of jobs, and what can be done to a selection of them."""

from datetime import datetime
from typing import Any

from django.contrib.postgres.expressions import ArraySubquery
from django.core.paginator import Paginator
from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from jobs.exceptions import Conflict, NotFound
from jobs.models import Job, Role, Run, State
from jobs.operations import pausing, running, saving
from jobs.operations.access import EVERY_GROUP
from jobs.pages.context import Context, action, page
from jobs.pages.manual_runs import needed_params
from jobs.queries.held import still_held
from jobs.queries.jobs import JOB_STATES, matching
from jobs.queries.pauses import resumed
from jobs.queries.upcoming import next_runs, soonest
from jobs.schedules.words import counted
from jobs.templatetags.components import fault_of

PAGE_SIZE = 50
RECENT_RUNS = 16
ORDERS: dict[str, tuple[str, list[Any]]] = {
    "name": ("Name", []),
    "next": ("Next run", []),
    "failures": ("Failures in a row", [F("failures").desc()]),
    "changed": ("Last changed", [F("updated_at").desc()]),
}


@page
def job_list(context: Context) -> HttpResponse:
    group, state = context.query.get("group", ""), context.query.get("state", "")
    found = matching(context.actor, context.jobs, context.query.get("q", ""))
    counters = {name: Count("pk", filter=condition) for name, condition in JOB_STATES.items()}
    del counters["active"]  # They are the rest, and finding the paused ones twice takes time.
    groups: list[Any] = list(
        found.order_by("group").values("group").annotate(all=Count("pk"), **counters)
    )
    for row in groups:
        row["active"] = row["all"] - row["paused"]
    counts = {
        name: sum(row[name] for row in groups if group in ("", row["group"]))
        for name in ("all", *JOB_STATES)
    }
    state = state if state in JOB_STATES else "all"
    chosen = found.filter(JOB_STATES.get(state, Q()), Q(group=group) if group else Q())
    current = Paginator(range(counts[state]), PAGE_SIZE).get_page(context.query.get("page"))
    positions = slice((current.number - 1) * PAGE_SIZE, current.number * PAGE_SIZE)
    return context.show(
        "jobs/list.html",
        rows=_rows(context, _ids_at(positions, chosen, context)),
        page=current,
        counts=counts,
        state=state,
        group=group,
        group_pause=context.pauses.get(group) if group else None,
        paused_groups=[context.pauses[g["group"]] for g in groups if g["group"] in context.pauses],
        groups=[(row["group"], row[state], row["group"] in context.pauses) for row in groups],
        orders=[(name, label) for name, (label, _) in ORDERS.items()],
    )


def _ids_at(positions: slice, jobs: QuerySet[Job], context: Context) -> list[int]:
    sort = context.query.get("sort", "")
    _, order = ORDERS.get(sort, ORDERS["name"])
    ids = jobs.order_by(*order, "group", "name").values_list("pk", flat=True)
    if sort != "next":
        return list(ids[positions])
    first = soonest(jobs, positions.stop, context.now)
    if missing := positions.stop - len(first):
        first += ids.exclude(pk__in=first)[:missing]
    return first[positions]


def _rows(context: Context, ids: list[int]) -> list[tuple[Job, str, datetime | None]]:
    history = Run.objects.filter(job=OuterRef("pk"), scheduled_for__lte=context.now)
    jobs = (
        context.jobs.defer("work")
        .prefetch_related("triggers")
        .annotate(
            recent=ArraySubquery(history.order_by("-scheduled_for").values("state")[:RECENT_RUNS]),
            is_running=Exists(Run.objects.filter(job=OuterRef("pk"), state=State.RUNNING)),
        )
        .in_bulk(ids)
    )
    upcoming = next_runs(list(jobs.values()))
    return [(jobs[pk], _description(context, jobs[pk]), upcoming[pk]) for pk in ids if pk in jobs]


def _description(context: Context, job: Job) -> str:
    if job.fault:
        return f"It needs repair: {fault_of(context.actor, job)}"[:300]
    description: str = job.definition.get("description", "")
    return (description or context.actor.shown(job.spec.summary(), job.group))[:300]


def _chosen(context: Context) -> tuple[list[Job], str]:
    if not (jobs := list(context.jobs.filter(pk__in=context.ids("job")))):
        raise NotFound("choose at least one job that still exists")
    return jobs, str(jobs[0]) if len(jobs) == 1 else counted(len(jobs), "job")


def _is_from_the_list(context: Context) -> bool:
    """Then the action returns there, with its filters, order and page."""
    return context.request.POST.get("next", "").partition("?")[0] == reverse("jobs")


@action
def run(context: Context) -> HttpResponse:
    jobs, named = _chosen(context)
    context.actor.require(Role.OPERATOR, (job.group for job in jobs))
    if lacking := next(filter(needed_params, jobs), None):
        if jobs[1:]:
            raise Conflict(f"nothing was started: {lacking} needs params, so run it on its own")
        return redirect("run-with-params", lacking.group, lacking.name)
    runs = running.run_now(context.actor, jobs)
    stays = runs[1:] or _is_from_the_list(context)
    return context.done(f"Started {named}.", None if stays else reverse("run", args=[runs[0].pk]))


@action
def pause(context: Context, paused: bool) -> HttpResponse:
    jobs, named = _chosen(context)
    pausing.set_jobs_paused(context.actor, jobs, paused)
    return context.done(f"Paused {named}." if paused else resumed(named, jobs))


@action
def delete(context: Context) -> HttpResponse:
    jobs, named = _chosen(context)
    saving.delete_jobs(context.actor, jobs)
    to = None if _is_from_the_list(context) else reverse("jobs")
    return context.done(f"Deleted {named}. The history is kept.", to)


@action
def pause_group(context: Context, paused: bool) -> HttpResponse:
    if (group := context.request.POST.get("group")) is None:
        raise NotFound("choose a group")
    pausing.set_group_paused(context.actor, group, paused)
    named = "the cluster" if group == EVERY_GROUP else f"the group {group}"
    if paused:
        return context.done(f"Paused {named}.")
    held = still_held(context.actor) if group == EVERY_GROUP else ""
    return context.done(f"{resumed(named, groups=[group])} {held}".strip())
