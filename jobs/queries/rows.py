"""Runs and jobs as plain data, for scripts."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import NotRequired, cast

from django.db.models import QuerySet
from pydantic import JsonValue
from typing_extensions import TypedDict  # Before Python 3.12, pydantic reads only this one.

from jobs.actions.base import Lane
from jobs.engine import pauses
from jobs.models import Job, Run, State, Task
from jobs.models.job import is_paused
from jobs.operations.access import Actor
from jobs.queries.upcoming import next_runs


class RunRow(TypedDict):
    id: int
    job: str
    state: str
    reason: str
    attempt: int
    node: str | None
    scheduled_for: datetime
    due_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    count: int
    last_slot: datetime | None
    cause: str
    code: int | None
    task: str | None
    awaits_until: datetime | None
    parent: int | None  # The workflow that it is a step or an item of.
    step: str | None
    item: JsonValue
    version: int | None  # Of its job, as it started.


class JobRow(TypedDict):
    group: str
    name: str
    paused: bool
    next_run: datetime | None
    description: str
    failures: int
    file: str | None  # The job file that it comes from. Empty if that had no name.


class ScheduledJobRow(JobRow):
    schedule: NotRequired[str]  # Its triggers in words, or why they can't be read.
    held: NotRequired[bool]  # Only its group or the cluster is paused, and it is not.


def run_rows(runs: QuerySet[Run]) -> list[RunRow]:
    rows = list(runs.values(*RunRow.__annotations__, "lane"))
    parents = Run.objects.filter(pk__in={row["parent"] for row in rows})
    inherited = {pk: rest for pk, *rest in parents.values_list("pk", "scheduled_for", "version")}
    jobs = Job.with_deleted.filter(pk__in={row["job"] for row in rows}).order_by()
    names = {pk: f"{group}/{name}" for pk, group, name in jobs.values_list("pk", "group", "name")}
    tasks = Task.objects.filter(pk__in={row["task"] for row in rows})
    keys = dict(tasks.values_list("pk", "key"))
    stretches = pauses.so_far(
        r["id"] for r in rows if r["state"] == State.SKIPPED and r["last_slot"]
    )
    for row in rows:
        if stretch := stretches.get(row["id"]):
            row["count"], row["last_slot"] = stretch.count, stretch.last_slot
        row["task"] = keys.get(row["task"])
        if row["parent"]:
            if_pruned = [row["due_at"], None]
            row["scheduled_for"], row["version"] = inherited.get(row["parent"], if_pruned)
        row["step"] = (row["parent"] and row["step"]) or None
        row["item"] = row["item"] and json.loads(row["item"])
        is_workflow = row.pop("lane") == Lane.WORKFLOW
        row["awaits_until"] = None if row["finished_at"] or is_workflow else row["awaits_until"]
        row["job"], row["node"] = names[row["job"]], row["node"] or None
    return cast(list[RunRow], rows)


def job_rows(jobs: Sequence[Job]) -> list[JobRow]:
    """`paused` is also true while the job's group, the cluster or each of its triggers is."""
    chosen = Job.objects.filter(is_paused(), pk__in=[job.pk for job in jobs]).order_by()
    paused = set(chosen.values_list("pk", flat=True))
    upcoming = next_runs(jobs)
    return [
        JobRow(
            group=job.group,
            name=job.name,
            paused=job.pk in paused,
            next_run=upcoming[job.pk],
            description=job.definition.get("description", ""),
            failures=job.failures,
            file=job.file,
        )
        for job in jobs
    ]


def scheduled_job_rows(actor: Actor, jobs: Sequence[Job]) -> list[ScheduledJobRow]:
    def in_words(job: Job) -> str:
        if job.fault:
            return actor.shown(job.fault, job.group, job.definition)
        return "; ".join(trigger.sentence() for trigger in job.spec.triggers) or "On request"

    return [
        ScheduledJobRow(**row, schedule=in_words(job), held=job.held and not job.paused)
        for job, row in zip(jobs, job_rows(jobs), strict=True)
    ]
