"""Schedule, replace and cancel future tasks, in any number at once."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from secrets import token_bytes
from uuid import UUID

from django.db import connection, transaction

from jobs.engine import tasks as engine
from jobs.engine.slots import slot_of
from jobs.engine.sql import database_now, insert_each
from jobs.exceptions import Conflict, Invalid, NotFound, Problem, Refusal
from jobs.models import Job, Role, Run, State, Task
from jobs.operations.access import Actor, audit
from jobs.operations.reschedule import editing, update_held
from jobs.operations.running import stop_runs
from jobs.operations.saving import role_to_save
from jobs.queries.jobs import find_job
from jobs.specs.job import Work
from jobs.specs.names import CARRIER, split_job
from jobs.specs.strict import keys_of
from jobs.specs.task import TaskSpec

MOST_TASKS_AT_ONCE = 10_000
KEY_LOCKS = 0x7461736B  # "task"


@transaction.atomic
def schedule_tasks(actor: Actor, specs: Sequence[TaskSpec]) -> list[Task]:
    """Each replaces a waiting task with its key. A problem's place starts with its position."""
    if len(specs) > MOST_TASKS_AT_ONCE:
        raise Refusal(f"that is more than {MOST_TASKS_AT_ONCE:,} tasks at once")
    for role, group in {(role_to_schedule(spec), spec.its_group) for spec in specs}:
        actor.require(role, [group])
    jobs, now = _jobs_of(actor, specs), database_now()
    tasks = [_task(actor, spec, job, now) for spec, job in zip(specs, jobs, strict=True)]
    keyed = [task for task, spec in zip(tasks, specs, strict=True) if spec.key]
    _lock_keys(task.group for task in keyed)
    latest = {(task.group, task.key): task for task in keyed}
    replaced = _tasks_with_keys(latest)
    Task.objects.filter(pk__in=[task.pk for task in replaced]).update(holds_key=False)
    _cancel_unstarted(replaced, engine.REPLACED)
    for task in keyed:
        if latest[task.group, task.key] is not task:
            task.holds_key, task.planned = False, True
            task.outcome, task.reason = State.CANCELLED, engine.REPLACED
    insert_each(tasks)
    engine.plan_near(tasks, database_now())
    _audit(actor, "scheduled", tasks)
    return tasks


def role_to_schedule(spec: TaskSpec) -> Role:
    return Role.OPERATOR if spec.job else role_to_save(spec)


@transaction.atomic
def cancel_tasks(actor: Actor, keys: Sequence[tuple[str, str]]) -> dict[tuple[str, str], Refusal]:
    """Cancel by group and key. Gives the refusal for each that is unknown or has started."""
    actor.require(Role.OPERATOR, (group for group, _ in keys))
    _lock_keys(group for group, _ in keys)
    tasks = _tasks_with_keys(keys)
    cancelled = _cancel_unstarted(tasks, f"cancelled by {actor.name}")
    _audit(actor, "cancelled", [task for task in tasks if task.pk in cancelled])
    found = {(task.group, task.key): task for task in tasks}
    refusals: dict[tuple[str, str], Refusal] = {}
    for group, key in keys:
        if not (task := found.get((group, key))):
            refusals[group, key] = NotFound(f"the group {group} has no task with the key {key!r}")
        elif task.pk not in cancelled and task.outcome != State.CANCELLED:
            past = "expired" if task.outcome == State.EXPIRED else "started"
            refusals[group, key] = Conflict(f"the task {key!r} has already {past}")
    return refusals


def role_to_replace(task: Task) -> Role:
    return role_to_save(task.spec) if task.job.carrier else Role.OPERATOR


@transaction.atomic
def cancel_each(actor: Actor, tasks: Sequence[Task]) -> None:
    """Cancel exactly these tasks, and not later ones that took their keys: all, or none."""
    actor.require(Role.OPERATOR, (task.group for task in tasks))
    _lock_keys(task.group for task in tasks)
    if replaced := Task.objects.filter(pk__in=[task.pk for task in tasks], holds_key=False).first():
        raise Conflict(f"a later task has taken the key {replaced.key!r}")
    for refusal in cancel_tasks(actor, [(task.group, task.key) for task in tasks]).values():
        raise refusal


def _lock_keys(groups: Iterable[str]) -> None:
    """Lock these groups' task keys. A row lock can't guard a key that no task has yet."""
    with connection.cursor() as cursor:
        for group in sorted(set(groups)):
            cursor.execute("SELECT pg_advisory_xact_lock(%s, hashtext(%s))", [KEY_LOCKS, group])


def _tasks_with_keys(keys: Iterable[tuple[str, str]]) -> list[Task]:
    """Lock and return the tasks that now have these (group, key) pairs."""
    wanted = set(keys)
    # Only the keys go in the query. With the groups too, stale statistics can make PostgreSQL scan
    # a whole group.
    named = Task.objects.filter(holds_key=True, key__in={key for _, key in wanted})
    ids = [pk for pk, *key in named.values_list("pk", "group", "key") if tuple(key) in wanted]
    locked = Task.objects.filter(pk__in=ids).select_for_update(no_key=True)
    return list(locked.defer("definition", "work", "params"))


def _cancel_unstarted(tasks: Sequence[Task], reason: str) -> set[int]:
    """Cancel those of these locked tasks that have not started, and return their ids."""
    unplanned = {task.pk for task in tasks if not task.planned}
    engine.cancel_unplanned(Task.objects.filter(pk__in=unplanned), reason)
    slots = [task.slot for task in tasks if task.planned and not task.outcome]
    waiting = Run.objects.filter(slot__in=slots, attempt=1, state=State.WAITING)
    return unplanned | {run.task_id or 0 for run in (stop_runs(waiting, reason) if slots else ())}


def _jobs_of(actor: Actor, specs: Sequence[TaskSpec]) -> list[Job]:
    keys = [spec.job_key or f"{spec.its_group}/{CARRIER}" for spec in specs]
    jobs: dict[str, Job | NotFound] = {}
    for key in set(keys):
        group, name = split_job(key)
        try:
            jobs[key] = _carrier(group) if name == CARRIER else find_job(actor, key)
        except NotFound as unknown:
            jobs[key] = unknown
    found = [jobs[key] for key in keys]
    if problems := [
        Problem((index, "job"), str(job))
        for index, job in enumerate(found)
        if isinstance(job, NotFound)
    ]:
        raise Invalid(problems)
    return [job for job in found if isinstance(job, Job)]


def _carrier(group: str) -> Job:
    stored = Job.with_deleted.filter(group=group, name=CARRIER)
    if job := stored.first():
        return job
    identity = {"group": group, "name": CARRIER}
    with editing():
        job, _ = stored.get_or_create(
            group=group,
            name=CARRIER,
            carrier=True,
            definition=identity | {"overlap": "allow"},
            work=json.dumps(identity),
            overlap="allow",
            exclusive=False,
        )
        update_held([job], [])
    return job


def _task(actor: Actor, spec: TaskSpec, job: Job, now: datetime) -> Task:
    """Every field is given, as Django is slow to look up defaults."""
    slot = UUID(slot_of(token_bytes(16), instant=spec.at))
    return Task(
        id=None,
        slot=slot,
        job_id=job.pk,
        group=job.group,
        key=spec.key or str(slot),
        name=spec.name or "",
        definition=spec.definition,
        work={key: value for key, value in spec.definition.items() if key in keys_of(Work)},
        params=spec.params or None,
        lane="" if spec.job else spec.action.lane,
        at=spec.at,
        expires_at=spec.expires_at,
        holds_key=True,
        planned=False,
        outcome="",
        reason="",
        created_at=now,
        created_by=actor.name,
    )


def _audit(actor: Actor, verb: str, tasks: Sequence[Task]) -> None:
    """One entry for each job or group. A task's own row says who made it and what it does."""
    counts = Counter(task.job_id for task in tasks)
    sample = {task.job_id: task for task in tasks}
    jobs = Job.with_deleted.in_bulk(counts)
    audit(
        actor.did(verb, f"{count:,} tasks" if count > 1 else f"the task {sample[pk]}", jobs[pk])
        for pk, count in counts.items()
    )
