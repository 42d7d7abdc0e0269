"""Giving tasks their runs, and ending the runs that wait on a time rather than on a node."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.expressions import Combinable

from jobs.engine import reservations
from jobs.engine.finishing import finish, lock_for_finishing
from jobs.engine.overdue import due_by
from jobs.engine.planning import NOTIFY_WITHIN
from jobs.engine.results import Result
from jobs.engine.slots import NewRun, insert
from jobs.engine.sql import News, announce, execute
from jobs.engine.stopping import stop_workflow
from jobs.models import Cause, Run, State, Task, Workflow
from jobs.models.run import IS_RUNNING
from jobs.schedules import spell_duration

REPLACED = "a later task with its key replaced it"
JOB_DELETED = "its job was deleted"
# A task as near as this is planned as it is made, so that it does not depend on a leader.
NEAR = timedelta(seconds=15)
BATCH = 1000

# A run copies its job's settings, so an edit must wait for it or be waited for. This weakest of
# locks does that, and leaves the job free for the finishes of other tasks.
SHARE_JOBS = """
SELECT id, deleted_at IS NOT NULL FROM jobs_job
WHERE id = ANY(ARRAY(SELECT json_array_elements_text(%s)::bigint)) ORDER BY id FOR KEY SHARE
"""


def share_jobs(job_ids: Iterable[int], skip_locked: bool = False) -> dict[int, bool]:
    """Keep edits off these jobs until the commit. By id, whether each has been deleted."""
    return dict(execute(SHARE_JOBS + "SKIP LOCKED" * skip_locked, list(set(job_ids))))


def plan(locked: Sequence[Task], now: datetime) -> set[int]:
    """Returns the ids of the jobs that are being edited, whose tasks are left for later."""
    job_ids = {task.job_id for task in locked}
    is_deleted = share_jobs(job_ids, skip_locked=True)
    if orphans := [task.pk for task in locked if is_deleted.get(task.job_id)]:
        cancel_unplanned(Task.objects.filter(pk__in=orphans), JOB_DELETED)
    tasks = [task for task in locked if is_deleted.get(task.job_id) is False]
    insert([
        NewRun(
            task.job_id,
            str(task.slot),
            Cause.TASK,
            task.at,
            task_id=task.pk,
            origin=task.created_by,
            params=task.params,
            traceparent=task.traceparent,
            lane=task.lane,
            due_at=max(task.at, task.created_at),  # It can't be late before it exists.
            misfire_at=task.expires_at,
        )
        for task in tasks
    ])  # fmt: skip
    Task.objects.filter(pk__in=[task.pk for task in tasks]).update(planned=True)
    if any(task.at < now + NOTIFY_WITHIN for task in tasks):
        announce(News.RUNS)
    return job_ids - is_deleted.keys()


def plan_near(tasks: Sequence[Task], now: datetime) -> None:
    plan([task for task in tasks if not task.planned and task.at <= now + NEAR], now)


def unplan(locked: Task) -> bool:
    """Take back its run, if it has one; False if that has started."""
    if locked.planned and not locked.outcome:
        first = Run.objects.filter(slot=locked.slot, attempt=1)
        reservations.revoke(first)
        locked.planned = not first.filter(state=State.WAITING).delete()[0]
    return not locked.planned


def cancel_unplanned(tasks: QuerySet[Task], reason: str) -> None:
    tasks.filter(planned=False).update(planned=True, outcome=State.CANCELLED, reason=reason)


def expire(now: datetime) -> None:
    late = due_by(now).filter(task__isnull=False, misfire_at__lte=now)
    ids = set(late.select_for_update(skip_locked=True).values_list("pk", flat=True)[:BATCH])
    ids -= lock_for_finishing(ids)
    finish([Result(pk, None, State.EXPIRED, now, "it could not start in time") for pk in ids])


def unanswered(now: datetime | Combinable) -> QuerySet[Run]:
    """Runs that wait for a reported result or for their steps, and must now end without."""
    must_end = Q(awaits_until__lte=now) | ~Q(stop_request="")
    is_stopping = Workflow.objects.filter(pk=OuterRef("pk")).exclude(stops_as="")
    return Run.objects.filter(IS_RUNNING, must_end, ~Exists(is_stopping), owner=None)


def end_unanswered(now: datetime) -> None:
    runs = unanswered(now).select_for_update(skip_locked=True).defer("output")[:BATCH]
    must_wait, results = lock_for_finishing([run.pk for run in runs]), []
    for run in (run for run in runs if run.pk not in must_wait):
        state = State.CANCELLED if run.stop_request else State.TIMED_OUT
        if run.is_workflow:
            stop_workflow(run.pk, state, run.stop_request or _out_of_time(run))
        else:
            reason = run.stop_request or "no result was reported in time"
            results.append(Result(run.pk, None, state, now, reason))
    finish(results)


def _out_of_time(run: Run) -> str:
    assert run.awaits_until
    assert run.started_at
    return f"it ran for longer than {spell_duration(run.awaits_until - run.started_at)}"
