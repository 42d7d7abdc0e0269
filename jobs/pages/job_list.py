"""The list of jobs, and what can be done to a selection of them."""

from datetime import datetime
from typing import Any

from django.contrib.postgres.expressions import ArraySubquery
from django.core.paginator import Paginator
from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet
from django.http import HttpResponse
from django.urls import reverse

from jobs.access import EVERY_GROUP
from jobs.models import Job, Run, State
from jobs.operations import pausing, running, saving
from jobs.pages.visits import Visit, action, page
from jobs.problems import NotFound
from jobs.schedules.words import counted
from jobs.searching import STATES, matching
from jobs.upcoming import next_runs, soonest

PAGE_SIZE = 50
STRIP_LENGTH = 16
ORDERS: dict[str, tuple[str, list[Any]]] = {
    "name": ("Name", []),
    "next": ("Next run", []),
    "failures": ("Failures in a row", [F("failures").desc()]),
    "changed": ("Last changed", [F("updated_at").desc()]),
}


@page
def job_list(visit: Visit) -> HttpResponse:
    group, state = visit.query.get("group", ""), visit.query.get("state", "")
    found = matching(visit.jobs, visit.query.get("q", ""))
    counters = {name: Count("pk", filter=condition) for name, condition in STATES.items()}
    groups: list[Any] = list(
        found.order_by("group").values("group").annotate(all=Count("pk"), **counters)
    )
    counts = {
        name: sum(row[name] for row in groups if group in ("", row["group"]))
        for name in ("all", *STATES)
    }
    state = state if state in STATES else "all"
    chosen = found.filter(STATES.get(state, Q()), Q(group=group) if group else Q())
    current = Paginator(range(counts[state]), PAGE_SIZE).get_page(visit.query.get("page"))
    places = slice((current.number - 1) * PAGE_SIZE, current.number * PAGE_SIZE)
    return visit.show(
        "jobs/list.html",
        rows=_rows(visit, _ids_at(places, chosen, visit)),
        page=current,
        counts=counts,
        state=state,
        group=group,
        group_pause=visit.pauses.get(group) if group else None,
        groups=[(row["group"], row[state], row["group"] in visit.pauses) for row in groups],
        orders=[(name, label) for name, (label, _) in ORDERS.items()],
    )


def _ids_at(places: slice, jobs: QuerySet[Job], visit: Visit) -> list[int]:
    sort = visit.query.get("sort", "")
    _, order = ORDERS.get(sort, ORDERS["name"])
    ids = jobs.order_by(*order, "group", "name").values_list("pk", flat=True)
    if sort != "next":
        return list(ids[places])
    first = soonest(jobs, places.stop, visit.now)
    if missing := places.stop - len(first):
        first += ids.exclude(pk__in=first)[:missing]
    return first[places]


def _rows(visit: Visit, ids: list[int]) -> list[tuple[Job, str, datetime | None]]:
    history = Run.objects.filter(job=OuterRef("pk"), scheduled_for__lte=visit.now)
    jobs = (
        visit.jobs.defer("work")
        .prefetch_related("triggers")
        .annotate(
            recent=ArraySubquery(history.order_by("-scheduled_for").values("state")[:STRIP_LENGTH]),
            is_running=Exists(Run.objects.filter(job=OuterRef("pk"), state=State.RUNNING)),
        )
        .in_bulk(ids)
    )
    upcoming = next_runs(list(jobs.values()))
    return [(jobs[pk], _about(visit, jobs[pk]), upcoming[pk]) for pk in ids if pk in jobs]


def _about(visit: Visit, job: Job) -> str:
    description: str = job.definition.get("description", "")
    return (description or visit.actor.shown(job.spec.action.summary(), job.group))[:300]


def _chosen(visit: Visit) -> tuple[list[Job], str]:
    if not (jobs := list(visit.jobs.filter(pk__in=visit.ids("job")))):
        raise NotFound("choose at least one job that still exists")
    return jobs, str(jobs[0]) if len(jobs) == 1 else counted(len(jobs), "job")


@action
def run(visit: Visit) -> HttpResponse:
    jobs, named = _chosen(visit)
    runs = running.run_now(visit.actor, jobs)
    return visit.done(f"Started {named}.", None if runs[1:] else reverse("run", args=[runs[0].pk]))


@action
def pause(visit: Visit, paused: bool) -> HttpResponse:
    jobs, named = _chosen(visit)
    pausing.set_jobs_paused(visit.actor, jobs, paused)
    return visit.done(f"{'Paused' if paused else 'Resumed'} {named}.")


@action
def delete(visit: Visit) -> HttpResponse:
    jobs, named = _chosen(visit)
    saving.delete_jobs(visit.actor, jobs)
    return visit.done(f"Deleted {named}. The history is kept.", reverse("jobs"))


@action
def pause_group(visit: Visit, paused: bool) -> HttpResponse:
    if (group := visit.request.POST.get("group")) is None:
        raise NotFound("choose a group")
    pausing.set_group_paused(visit.actor, group, paused)
    named = "the cluster" if group == EVERY_GROUP else f"the group {group}"
    return visit.done(f"{'Paused' if paused else 'Resumed'} {named}.")
