"""Pause and resume a trigger, jobs, a group or the cluster. Slots that pass meanwhile never run."""

from collections.abc import Sequence

from jobs.engine.holding import hold_due_tasks
from jobs.engine.sql import database_now, update_each
from jobs.exceptions import Invalid, Problem
from jobs.models import Job, Pause, Role, Trigger
from jobs.models.job import pause_changed
from jobs.operations.access import EVERY_GROUP, Actor, audit
from jobs.operations.reschedule import (
    apply_pauses,
    editing,
    lock_every_job,
    lock_jobs,
    lock_triggers,
)
from jobs.specs.names import check_name


def _verb(paused: bool) -> str:
    return "paused" if paused else "resumed"


@editing()
def set_jobs_paused(actor: Actor, jobs: Sequence[Job], paused: bool) -> None:
    actor.require(Role.OPERATOR, (job.group for job in jobs))
    locked = lock_jobs((job.pk for job in jobs), to_change=True)
    changed = [job for job in locked if job.paused != paused]
    for job in changed:
        job.paused, job.paused_by = paused, actor.name if paused else ""
    update_each(changed, "paused", "paused_by")
    apply_pauses(changed, lock_triggers(changed))
    audit(actor.did(_verb(paused), job) for job in changed)


@editing()
def set_triggers_paused(actor: Actor, triggers: Sequence[Trigger], paused: bool) -> None:
    jobs = {job.pk: job for job in lock_jobs(trigger.job_id for trigger in triggers)}
    actor.require(Role.OPERATOR, (job.group for job in jobs.values()))
    chosen = {trigger.pk for trigger in triggers}
    changed = [t for t in lock_triggers([*jobs.values()]) if t.pk in chosen and t.paused != paused]
    for trigger in changed:
        trigger.paused, trigger.paused_by = paused, actor.name if paused else ""
    update_each(changed, "paused", "paused_by")
    apply_pauses([*jobs.values()], changed)
    audit(actor.did(_verb(paused), f"the trigger “{t}”", jobs[t.job_id]) for t in changed)


def _check_group(group: str) -> None:
    try:
        if group != EVERY_GROUP:
            check_name(group)
    except ValueError as error:
        raise Invalid([Problem(("group",), str(error))]) from None


@editing()
def set_group_paused(actor: Actor, group: str, paused: bool) -> None:
    """`EVERY_GROUP` is the whole cluster."""
    actor.require(Role.OPERATOR, [group])
    pause = Pause.objects.filter(group=group).first()
    if paused == bool(pause):
        return
    if pause:
        pause.delete()
    else:
        _check_group(group)
        pause = Pause.objects.create(group=group, by=actor.name)
    jobs = lock_every_job(group)
    if pause.restored_at:
        hold_due_tasks(pause.restored_at, database_now())
    apply_pauses(jobs, lock_triggers(jobs))
    audit([actor.did(_verb(paused), pause)])
    pause_changed.send(Pause, pause=pause, paused=paused, by=actor.name)
