"""Schedule, replace, move and cancel future tasks, in any number at once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from copy import copy
from typing import NamedTuple
from uuid import UUID

from django.db import connection, transaction

from jobs.engine import reservations
from jobs.engine import tasks as engine
from jobs.engine.sql import database_now, insert_each, update_each
from jobs.exceptions import Conflict, Invalid, NotFound, Problem, Refusal
from jobs.models import Job, Role, Run, State, Task
from jobs.models.task import GAVE_UP_KEY
from jobs.operations.access import Actor, audit, role_to_save
from jobs.operations.apps import in_their_apps_groups
from jobs.operations.connections import check_connections
from jobs.operations.new_tasks import jobs_of, new_task
from jobs.operations.pools import hold_pools
from jobs.operations.repeats import Repeatable
from jobs.operations.running import stop_runs
from jobs.operations.saving import role_to_change
from jobs.operations.secrets import hold_secrets
from jobs.queries.held import all_held
from jobs.specs.task import Move, TaskSpec

MOST_TASKS_AT_ONCE = 10_000
KEY_LOCKS = 0x7461736B  # "task"


class Replacement(NamedTuple):
    old: Task
    new: Task


@transaction.atomic
def schedule_tasks(actor: Actor, specs: Sequence[TaskSpec]) -> list[Task]:
    """Each replaces a waiting task with its key, unless it repeats a task, which it then gives.

    The effect is that of one after another. A problem's place starts with its position.
    """
    if len(specs) > MOST_TASKS_AT_ONCE:
        raise Refusal(f"that is more than {MOST_TASKS_AT_ONCE:,} tasks at once")
    specs = in_their_apps_groups(actor, specs)
    for role, group in {(role_to_schedule(spec), spec.its_group) for spec in specs}:
        actor.require(role, [group])
    jobs, now = jobs_of(actor, specs), database_now()
    hold_secrets(actor, specs)
    hold_pools(specs, jobs)
    own = [(n, spec, spec.its_group, spec.pool) for n, spec in enumerate(specs) if not spec.job]
    check_connections(actor, own)
    tasks = [new_task(actor, spec, job, now) for spec, job in zip(specs, jobs, strict=True)]
    keyed = [task for task, spec in zip(tasks, specs, strict=True) if spec.key]
    _lock_keys(task.group for task in keyed)
    holders = _tasks_with_keys(map(_key_of, keyed), jobs)
    originals, replacements = _take_keys(keyed, holders)
    new = [task for task in tasks if task.slot not in originals]
    insert_each(new)
    _link(replacements)
    engine.plan_near(new, database_now())
    _audit(actor, "scheduled", new)
    return [_as_repeat(originals[task.slot]) if task.slot in originals else task for task in tasks]


def _take_keys(
    keyed: Sequence[Task], stored_holders: Sequence[Task]
) -> tuple[dict[UUID, Task], list[Replacement]]:
    """Give unsaved tasks their keys, in order.

    Returns, by slot, the task that each of the rest repeats; and the tasks that this cancelled.
    """
    holders = {_key_of(task): task for task in stored_holders}
    if not holders and len({*map(_key_of, keyed)}) == len(keyed):  # Nearly always, all are new.
        return {}, []
    keys = {key for _, key in holders}
    former = Task.objects.filter(GAVE_UP_KEY, key__in=keys, at__in={task.at for task in keyed})
    repeatable = Repeatable([*former.defer("work"), *stored_holders])
    taken = {_key_of(task) for task in keyed if not repeatable.original_of(task)}
    replaced = [task for task in stored_holders if _key_of(task) in taken]
    Task.objects.filter(pk__in=[task.pk for task in replaced]).update(holds_key=False)
    cancelled, originals = _cancel_waiting(replaced, engine.REPLACED, only_untried=True), {}
    replacements = []
    for task in keyed:
        if original := repeatable.original_of(task):
            originals[task.slot] = original
            continue
        if holder := holders.get(_key_of(task)):
            holder.holds_key = False
            if holder.pk is None or holder.pk in cancelled:
                repeatable.remove(holder)
                holder.planned, holder.outcome = True, State.CANCELLED
                holder.reason = engine.REPLACED
                replacements.append(Replacement(holder, task))
        holders[_key_of(task)] = task
        repeatable.add(task)
    return originals, replacements


def _link(replacements: Sequence[Replacement]) -> None:
    for old, new in replacements:
        old.replaced_by, new.replaces = new.pk, old.pk
    update_each([old for old, _ in replacements], "replaced_by")
    update_each([new for _, new in replacements], "replaces")


@transaction.atomic
def replace_task(actor: Actor, old: Task, spec: TaskSpec) -> Task:
    """Schedule a task in place of this very one, whatever their keys.

    It is refused unless the old one still waits for its first attempt, so the work is done once.
    """
    actor.require(Role.OPERATOR, [old.group, spec.its_group])
    _lock_keys([old.group, spec.its_group])
    engine.share_jobs([old.job_id])
    locked = Task.objects.filter(pk=old.pk).select_for_update(no_key=True).defer("work")
    if not (current := locked.first()):
        raise NotFound("the task to replace is no longer kept")
    _refuse_if_held(current)
    if not _cancel_waiting([current], f"replaced by {actor.name}", only_untried=True):
        raise Conflict(f"the task {current.label} {_why_too_late(current)}")
    _audit(actor, "replaced", [current])
    [new] = schedule_tasks(actor, [spec])
    _link([Replacement(current, new)])
    return new


@transaction.atomic
def move_task(actor: Actor, group: str, key: str, move: Move) -> Task:
    """Give a task that waits for its first attempt another time. It keeps its Idempotency-Key."""
    actor.require(Role.OPERATOR, [group])
    _lock_keys([group])
    if not (task := next(iter(_tasks_with_keys([(group, key)])), None)):
        raise NotFound(f"the group {group} has no task with the key {key!r}")
    _refuse_if_held(task)
    if not engine.unplan(task):
        raise Conflict(f"the task {key!r} {_why_too_late(task)}")
    before = {"at": task.at.isoformat()}
    task.at = move.at
    if "expires_at" in move.model_fields_set:
        task.expires_at = move.expires_at
    if task.expires_at and task.expires_at < task.at:
        raise Invalid([Problem(("at",), "is after the task's expires_at: give a new one too")])
    task.save(update_fields=("at", "expires_at", "planned"))
    engine.plan_near([task], now := database_now())
    # It can't be late for the time before it was moved.
    Run.objects.filter(slot=task.slot, due_at__lt=now).update(due_at=now)
    after = {"at": task.at.isoformat()}
    audit([actor.did("moved", f"the task {task}", task.job, before=before, after=after)])
    return task


@transaction.atomic
def move_each(actor: Actor, tasks: Sequence[Task], move: Move) -> None:
    """Move exactly these tasks, and not later ones that took their keys: all, or none."""
    actor.require(Role.OPERATOR, (task.group for task in tasks))
    _lock_keys(task.group for task in tasks)
    engine.share_jobs(task.job_id for task in tasks)
    if replaced := Task.objects.filter(pk__in=[t.pk for t in tasks], holds_key=False).first():
        raise Conflict(f"a later task has taken the key {replaced.key!r}")
    for task in tasks:
        move_task(actor, task.group, task.key, move)


def _refuse_if_held(task: Task) -> None:
    """Its new run would have no hold."""
    if all_held().filter(slot=task.slot, attempt=1).exists():
        raise Conflict(
            f"the task {task.label!r} may have run already, so a restore holds it: release it first"
        )


def _why_too_late(task: Task) -> str:
    if task.outcome == State.CANCELLED:
        return f"has already been {'replaced' if task.replaced_by else 'cancelled'}"
    return f"has already {'expired' if task.outcome == State.EXPIRED else 'started'}"


def _key_of(task: Task) -> tuple[str, str]:
    return task.group, task.key


def _as_repeat(original: Task) -> Task:
    """A copy, since one list may both make a task and repeat it."""
    task = copy(original)
    task.repeated = True
    return task


def role_to_schedule(spec: TaskSpec) -> Role:
    if spec.python and spec.python.only_names_a_task and not spec.secrets:
        return Role.EDITOR  # The worker then refuses a function that is not declared as a task.
    return Role.OPERATOR if spec.job else role_to_save(spec)


@transaction.atomic
def cancel_tasks(actor: Actor, keys: Sequence[tuple[str, str]]) -> dict[tuple[str, str], Refusal]:
    """Cancel by group and key. Gives the refusal for each that is unknown or has started."""
    actor.require(Role.OPERATOR, (group for group, _ in keys))
    _lock_keys(group for group, _ in keys)
    found = {_key_of(task): task for task in _tasks_with_keys(keys)}
    too_late = _cancel(actor, list(found.values()))
    refusals: dict[tuple[str, str], Refusal] = {}
    for group, key in keys:
        if not (task := found.get((group, key))):
            refusals[group, key] = NotFound(f"the group {group} has no task with the key {key!r}")
        elif task.pk in too_late:
            refusals[group, key] = too_late[task.pk]
    return refusals


def _cancel(actor: Actor, locked: Sequence[Task]) -> dict[int, Refusal]:
    """By id, the refusal for each that no longer waits. One may be cancelled twice."""
    cancelled = _cancel_waiting(locked, f"cancelled by {actor.name}", only_untried=False)
    _audit(actor, "cancelled", [task for task in locked if task.pk in cancelled])
    return {
        task.pk: Conflict(f"the task {task.key!r} {_why_too_late(task)}")
        for task in locked
        if task.pk not in cancelled and task.outcome != State.CANCELLED
    }


def role_to_replace(task: Task) -> Role:
    return role_to_change(task) if task.job.carrier else Role.OPERATOR


@transaction.atomic
def cancel_each(actor: Actor, tasks: Sequence[Task]) -> None:
    """Cancel exactly these tasks, and not later ones that took their keys: all, or none."""
    actor.require(Role.OPERATOR, (task.group for task in tasks))
    _lock_keys(task.group for task in tasks)
    engine.share_jobs(task.job_id for task in tasks)
    chosen = Task.objects.filter(pk__in=[task.pk for task in tasks])
    if replaced := chosen.filter(holds_key=False).exclude(outcome="").first():
        raise Conflict(f"a later task has taken the key {replaced.key!r}")
    locked = list(chosen.select_for_update(no_key=True).defer("work"))
    for refusal in _cancel(actor, locked).values():
        raise refusal


def _lock_keys(groups: Iterable[str]) -> None:
    """Lock these groups' task keys. A row lock can't guard a key that no task has yet."""
    with connection.cursor() as cursor:
        for group in sorted(set(groups)):
            cursor.execute("SELECT pg_advisory_xact_lock(%s, hashtext(%s))", [KEY_LOCKS, group])


def _tasks_with_keys(keys: Iterable[tuple[str, str]], jobs: Sequence[Job] = ()) -> list[Task]:
    """Lock and return the tasks that now have these (group, key) pairs.

    First it keeps edits off their jobs, and off `jobs`, for which tasks are about to be made.
    """
    wanted = set(keys)
    # Only the keys go in the query. With the groups too, stale statistics can make PostgreSQL scan
    # a whole group.
    named = Task.objects.filter(holds_key=True, key__in={key for _, key in wanted})
    rows = named.values_list("pk", "job", "group", "key")
    job_ids = {pk: job_id for pk, job_id, *key in rows if tuple(key) in wanted}
    is_deleted = engine.share_jobs([*job_ids.values(), *(job.pk for job in jobs)])
    if gone := [(index, job) for index, job in enumerate(jobs) if is_deleted[job.pk]]:
        raise Invalid(Problem((index, "job"), f"{job} has been deleted") for index, job in gone)
    if not job_ids:
        return []
    return list(Task.objects.filter(pk__in=job_ids).select_for_update(no_key=True).defer("work"))


def _cancel_waiting(tasks: Sequence[Task], reason: str, only_untried: bool) -> set[int]:
    """Cancel those of these locked tasks that wait to start or to retry, and return their ids."""
    unplanned = {task.pk for task in tasks if not task.planned}
    engine.cancel_unplanned(Task.objects.filter(pk__in=unplanned), reason)
    slots = [task.slot for task in tasks if task.planned and not task.outcome]
    reservations.revoke(Run.objects.filter(slot__in=slots))
    waiting = Run.objects.filter(slot__in=slots, state=State.WAITING)
    waiting = waiting.filter(attempt=1) if only_untried else waiting
    return unplanned | {run.task_id or 0 for run in (stop_runs(waiting, reason) if slots else ())}


def _audit(actor: Actor, verb: str, tasks: Sequence[Task]) -> None:
    """One entry for each job or group. A task's own row says who made it and what it does."""
    counts = Counter(task.job_id for task in tasks)
    sample = {task.job_id: f"{task} ({task.name})" if task.name else task for task in tasks}
    audit(
        actor.did(verb, f"{count:,} tasks" if count > 1 else f"the task {sample[pk]}", Job(pk=pk))
        for pk, count in counts.items()
    )
