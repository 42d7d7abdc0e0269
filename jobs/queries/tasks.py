"""Filtering tasks by state and describing them, with queries that stay quick for millions."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet
from typing_extensions import TypedDict

from jobs.models import Job, Run, State, Task
from jobs.models.run import IS_RUNNING, LIVE
from jobs.operations.access import Actor
from jobs.queries.words import has_words

TASK_STATES = [state for state in State if state not in (State.SKIPPED, State.MISSED)]


class TaskRow(TypedDict):
    id: int
    group: str
    key: str
    name: str
    job: str | None
    state: str
    reason: str
    at: datetime
    expires_at: datetime | None
    run: int | None
    run_key: str
    replaces: int | None
    replaced_by: int | None


class ScheduledRow(TaskRow):
    repeated: bool


def tasks_for(actor: Actor, group: str = "", key: str = "") -> QuerySet[Task]:
    """Those that the actor may view. With a key, only the latest that has it in each group."""
    tasks = actor.visible(Task.objects.defer("work", "params"))
    tasks = tasks.filter(group=group) if group else tasks
    return tasks.filter(holds_key=True, key=key) if key else tasks


def named_like(words: str) -> Q:
    return has_words(words, "name", "key", "group")


def in_state(tasks: QuerySet[Task], state: str) -> QuerySet[Task]:
    """A task has no state of its own until it ends: it is running while one of its runs is."""
    if state not in LIVE:
        return tasks.filter(outcome=state)
    running = list(
        Run.objects.filter(IS_RUNNING, task__isnull=False).values_list("task", flat=True)
    )
    if state == State.RUNNING:
        return tasks.filter(pk__in=running)
    return tasks.filter(outcome="").exclude(pk__in=running)


def order_for(state: str | None) -> Sequence[str]:
    """Live tasks soonest first, ended ones latest first, and with no state the newest first."""
    return ("at", "id") if state in LIVE else ("-at", "-id") if state else ("-id",)


def latest_runs(tasks: Sequence[Task]) -> dict[int | None, Run]:
    slots = [task.slot for task in tasks if task.planned]
    runs = Run.objects.filter(slot__in=slots).defer("output", "params").order_by("attempt")
    return {run.task_id: run for run in runs}


def state_of(task: Task, latest: Run | None) -> str:
    return task.outcome or (latest.state if latest else State.WAITING)


def scheduled_rows(tasks: Sequence[Task]) -> list[ScheduledRow]:
    rows = _rows(tasks, latest_runs([task for task in tasks if task.repeated]))
    return [{**row, "repeated": task.repeated} for row, task in zip(rows, tasks, strict=True)]


def task_rows(tasks: Sequence[Task]) -> list[TaskRow]:
    return _rows(tasks, latest_runs(tasks))


def _rows(tasks: Sequence[Task], runs: dict[int | None, Run]) -> list[TaskRow]:
    of_jobs = {task.job_id for task in tasks if not task.lane}  # The rest have their own action.
    jobs = Job.with_deleted.filter(pk__in=of_jobs, carrier=False)
    names = {job.pk: str(job) for job in jobs.only("group", "name")} if of_jobs else {}
    return [
        TaskRow(
            id=task.pk,
            group=task.group,
            key=task.key,
            name=task.name,
            job=names.get(task.job_id),
            state=state_of(task, run := runs.get(task.pk)),
            reason=task.reason,
            at=task.at,
            expires_at=task.expires_at,
            run=run.pk if run else None,
            run_key=str(task.slot),
            replaces=task.replaces,
            replaced_by=task.replaced_by,
        )
        for task in tasks
    ]


def as_written(task: Task) -> dict[str, Any]:
    """The task as a request that would schedule it again."""
    written = {
        "at": task.at.isoformat(),
        "expires_at": task.expires_at and task.expires_at.isoformat(),
        "key": task.key,
        "group": task.group,
        "name": task.name,
        "job": None if task.job.carrier else str(task.job),
        "params": task.params,
    }
    return {**{key: value for key, value in written.items() if value}, **task.definition}


def as_shown(actor: Actor, task: Task) -> dict[str, Any]:
    """`as_written`, with credentials masked for this actor.

    Only the params and the action are masked, or the task's own `key` would be taken for one.
    """
    written = as_written(task)
    own: dict[str, Any] = {
        key: written[key] for key in written.keys() & {"params", *task.definition}
    }
    return written | actor.shown(own, task.group)
