"""The steps shared by every change to when jobs run: a save, a pause or a calendar's edit.

Inside `editing()`, such a change locks the jobs and then their triggers. `replanning.stop` accounts
for those triggers' slots up to now and removes the later ones. The change is then written, and
`restart` saves the triggers and schedules them again from where they stopped.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime

from django.db import connection, transaction
from django.db.models import QuerySet

from jobs.engine import overdue, replanning, reservations
from jobs.engine.sql import News, announce, update_each
from jobs.models import Cause, Job, Pause, Run, State, Trigger
from jobs.models.run import HELD_BY_PAUSE
from jobs.operations.access import EVERY_GROUP

EDIT_LOCK = 0x7469636B_65646974  # "tickedit"


@contextmanager
def editing() -> Iterator[None]:
    """A transaction under the one lock that all edits take.

    A check for a cycle, a name or a pause therefore still holds at the commit. The server ends
    the transaction of a process that freezes, and with it the lock (cluster/database/limits.py).
    """
    with transaction.atomic():
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [EDIT_LOCK])
        yield


def lock_jobs(job_ids: Iterable[int], to_change: bool = False) -> list[Job]:
    """Only the stronger lock, `to_change`, waits for those who are making tasks of the jobs."""
    locked = Job.with_deleted.select_for_update(no_key=not to_change)
    return list(locked.filter(pk__in=list(job_ids)).order_by("pk"))


def lock_every_job(group: str = EVERY_GROUP) -> list[Job]:
    """Unlike `Job.objects`, this includes the hidden job under which a group's tasks run."""
    members = Job.with_deleted.filter(deleted_at=None)
    if group != EVERY_GROUP:
        members = members.filter(group=group)
    return lock_jobs(members.values_list("pk", flat=True), to_change=True)


def lock_triggers(jobs: Sequence[Job]) -> list[Trigger]:
    locked = Trigger.objects.select_for_update(no_key=True)
    return list(locked.filter(job__in=[job.pk for job in jobs]))


def own_runs(jobs: Sequence[Job]) -> QuerySet[Run]:
    """Without the children of workflows, which no edit, pause or deletion changes."""
    return Run.objects.filter(job__in=[job.pk for job in jobs], parent=None)


def apply_pauses(jobs: Sequence[Job], triggers: Sequence[Trigger]) -> None:
    """Bring locked jobs, their triggers and their waiting runs in line with what is paused."""
    holds = update_held(jobs)
    changed = with_other_pause(triggers, holds)
    now = replanning.stop(changed)
    set_pauses(changed, holds)
    restart(changed, now)


def update_held(jobs: Sequence[Job]) -> dict[int, str]:
    """Work out `Job.held` from the pauses, and hold or release waiting runs.

    By job id, it returns why the job is held, or nothing. The narrowest pause is the one named.
    """
    pauses = {pause.group: _was_paused(pause, pause.by) for pause in Pause.objects.all()}
    holds = {
        job.pk: _was_paused("its job", job.paused_by)
        if job.paused
        else pauses.get(job.group) or pauses.get(EVERY_GROUP, "")
        for job in jobs
    }
    held = {pk: bool(why) for pk, why in holds.items()}
    changed = [job for job in jobs if job.held != held[job.pk]]
    for job in changed:
        job.held = held[job.pk]
    update_each(changed, "held")
    paused, resumed = (own_runs([j for j in changed if j.held == is_so]) for is_so in (True, False))
    reservations.revoke(paused)
    paused.filter(state=State.WAITING, cause__in=HELD_BY_PAUSE).update(held=True)
    # One that a restore holds waits on, for a person.
    resumed.filter(state=State.WAITING, held=True, hold=None).update(held=False)
    return holds


def with_other_pause(triggers: Sequence[Trigger], holds: Mapping[int, str]) -> list[Trigger]:
    """Those that are now paused, resumed, or paused for another reason."""
    return [
        trigger
        for trigger in triggers
        if (why := _why_paused(trigger, holds)) != trigger.pause_reason
        or trigger.active == bool(why)
    ]


def set_pauses(stopped: Sequence[Trigger], holds: Mapping[int, str]) -> None:
    for trigger in stopped:
        trigger.pause_reason = _why_paused(trigger, holds)
        trigger.active = not trigger.pause_reason


def _why_paused(trigger: Trigger, holds: Mapping[int, str]) -> str:
    return (
        _was_paused("its trigger", trigger.paused_by) if trigger.paused else holds[trigger.job_id]
    )


def _was_paused(subject: object, by: str) -> str:
    """Release 0.1.0 did not note who paused a job or a trigger."""
    return f"{subject} was paused by {by}" if by else f"{subject} was paused"


def restart(stopped: Sequence[Trigger], now: datetime) -> None:
    """Schedule stopped triggers from `now`, and skip the overdue slots of those now paused."""
    replanning.start(stopped, now)
    if paused := {trigger.job_id for trigger in stopped if not trigger.active}:
        late = overdue.due_by(now - overdue.OVERDUE_AFTER).filter(job__in=paused)
        overdue.skip_paused(late, stopped)
        # A fixed delay's next slot is made when this one ends, and a resume relies on that if it
        # finds one waiting. So it is skipped only here, under the edit lock, where no resume can be
        # under way.
        delayed = overdue.due_by(now).filter(job__in=paused, cause=Cause.DELAY)
        overdue.skip(delayed.filter(overdue.IS_PAUSED), overdue.WAS_PAUSED)
    announce(News.RUNS)
