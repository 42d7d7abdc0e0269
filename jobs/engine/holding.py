"""Holding the work of a restored database, which does not know what ran after its backup.

All of that work becomes waiting runs, each with a `Hold`:

    Running runs   They end as `lost`, with a next attempt. A workflow's keeps its finished steps.
    Slots          Those that the misfire policy would run become catch-ups. The rest are skipped.
    Tasks          Those that are due get their runs now, and so do those due by the resume.
    Waiting runs   Retries, followers, backfills and the like stay as they are.

The caller has locked every job.
"""

from datetime import datetime

from django.db import connection
from django.db.models import QuerySet

from jobs.engine import overdue, reservations, tasks
from jobs.engine.finishing import finish
from jobs.engine.results import Result
from jobs.engine.slots import NewRun, insert
from jobs.models import Cause, Run, State, Task, Workflow
from jobs.models.run import IS_A_CHILD, IS_RUNNING, LIVE

BY_A_RESTORE = "a restore"
WAS_RUNNING = "the database was restored from a backup that was made while it ran"
MAY_HAVE_RUN = "the database was restored from an earlier backup, so it may have run"
AFTER_A_RESTORE = " after a restore"  # The end of the reason of a run or task that was dropped.

HOLD = """
WITH held AS (UPDATE jobs_run SET held = true WHERE id IN ({chosen}) RETURNING id)
INSERT INTO jobs_hold (run_id) SELECT id FROM held ON CONFLICT DO NOTHING
"""


def end_running(at: datetime) -> None:
    """Nothing follows from these ends, no retry, follower or alert, as the runs may have gone well.

    `finish` does the same for a cancelled run, so they are cancelled first and then made `lost`.
    """
    running = Run.objects.filter(IS_RUNNING)
    reservations.put_back(reservations.reserved(running))
    wanted = running.filter(parent=None, stop_request="", job__deleted_at=None)
    again = list(wanted.defer(None).defer("output", "outputs"))

    workflows = Workflow.objects.filter(run__in=running)
    workflows.filter(stops_as="").update(stops_as=State.CANCELLED)
    workflows.update(stops_all=True)
    running.filter(stop_request="").update(stop_request=WAS_RUNNING)
    for state in LIVE:
        outcome = State.LOST if state == State.RUNNING else State.CANCELLED
        _end(Run.objects.filter(IS_A_CHILD, state=state), outcome, at)
    _end(running, State.CANCELLED, at)

    Run.objects.filter(pk__in=[run.pk for run in again]).update(state=State.LOST, stop_request="")
    its_tasks = Task.objects.filter(pk__in={run.task_id for run in again if run.task_id})
    its_tasks.update(outcome="", reason="", ended_at=None)
    insert([NewRun.after(run, Cause.RECOVERY, run.started_at or at, BY_A_RESTORE) for run in again])


def _end(runs: QuerySet[Run], state: State, at: datetime) -> None:
    rows = runs.values_list("pk", "owner", "stop_request")
    finish([Result(pk, owner, state, at, why or WAS_RUNNING) for pk, owner, why in rows])


def judge_overdue(now: datetime) -> None:
    """As the leader would, so that slots planned before the backup count with the later ones."""
    overdue.skip_paused(overdue.due_by(now))
    while overdue.rewind_misfired(overdue.due_by(now), now):
        pass


def skip_missed(runs: QuerySet[Run]) -> None:
    """Nobody knows that these were missed, so no alert or page should say so."""
    runs.filter(state=State.MISSED).update(state=State.SKIPPED, reason=MAY_HAVE_RUN)


def hold_waiting(now: datetime) -> None:
    """Every waiting run, but for tasks whose time has not come."""
    _plan(Task.objects.filter(at__lte=now), now)
    waiting = Run.objects.filter(state=State.WAITING)
    # Or they would misfire, or be skipped for overlap, as soon as they were released.
    waiting.filter(cause=Cause.CLOCK).update(cause=Cause.CATCH_UP, exclusive=True, misfire_at=None)
    _hold(waiting.exclude(cause=Cause.TASK, scheduled_for__gt=now))


def hold_due_tasks(restored_at: datetime, now: datetime) -> None:
    """Those of the backup that have fallen due since. The original cluster may still be running."""
    since = Task.objects.filter(created_at__lte=restored_at, at__gt=restored_at, at__lte=now)
    _plan(since, now)
    _hold(Run.objects.filter(state=State.WAITING, cause=Cause.TASK, task__in=since))


def _plan(due: QuerySet[Task], now: datetime) -> None:
    ids = list(due.filter(planned=False).values_list("pk", flat=True))
    for start in range(0, len(ids), tasks.BATCH):
        batch = Task.objects.filter(pk__in=ids[start : start + tasks.BATCH], planned=False)
        tasks.plan(list(batch.select_for_update(no_key=True).defer("definition", "work")), now)


def _hold(runs: QuerySet[Run]) -> None:
    chosen, values = runs.values("pk").query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(HOLD.format(chosen=chosen), values)
