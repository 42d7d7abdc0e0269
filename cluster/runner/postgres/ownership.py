"""Giving back runs that a node will not start, and taking back those that it was thought to lose.

Taking back. A node that is cut off lets its runs go on, while another declares it dead and ends
them as `lost`. When it returns, a run becomes `running` again if that breaks no promise: no later
attempt at its slot has started, no other run of an exclusive job is running or has run meanwhile,
and its pool has a place. A later attempt that is still waiting is removed. A run that ended in the
meantime needs only the first of these, and its result replaces `lost`. A workflow's child is taken
back only from an attempt that waits: otherwise its workflow has already gone on without it.
"""

import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from django.db.models import Exists, OuterRef

from cluster.database.statements import brief_transaction
from cluster.duties.reaper import NODE_DIED, settle
from jobs.engine import reservations, workflows
from jobs.engine.holding import WAS_RUNNING
from jobs.engine.overdue import same_job, unclaimed
from jobs.engine.routing import copy_routing
from jobs.engine.tasks import JOB_DELETED
from jobs.models import Job, Pool, Run, State
from jobs.models.run import HELD_BY_PAUSE, IS_RUNNING


@brief_transaction()
def release(run_ids: Collection[int], owner: int) -> None:
    """An edit leaves marked runs alone, so these catch up with any that was made since.

    One whose job is being edited just now is left for the next try.
    """
    owned = Run.objects.filter(IS_RUNNING, pk__in=run_ids, owner=owner, stop_request="")
    its_jobs = Job.with_deleted.filter(pk__in=list(owned.values_list("job", flat=True)))
    jobs = list(
        its_jobs.select_for_update(no_key=True, skip_locked=True).only("held", "deleted_at")
    )
    runs = unclaimed(owned.filter(job__in=jobs))
    deleted = runs.filter(parent=None, job__in=[job for job in jobs if job.deleted_at])
    deleted.update(stop_request=JOB_DELETED)
    reservations.put_back(runs)
    waiting = runs.filter(state=State.WAITING, parent=None)
    waiting.filter(job__in=[job for job in jobs if job.held], cause__in=HELD_BY_PAUSE).update(
        held=True
    )
    copy_routing(waiting)


@brief_transaction()
def abandon(run_ids: Collection[int], owner: int) -> None:
    settle(Run.objects.filter(IS_RUNNING, pk__in=run_ids, owner=owner), "its worker died")


def take_back(owners: Mapping[int, int | None], have_ended: bool = False) -> set[int]:
    """`owners` gives each run's node. Returns the runs that are `running` again."""
    reaped = Run.objects.filter(
        pk__in=owners, state=State.LOST, reason__in=(NODE_DIED, WAS_RUNNING)
    )
    locked = reaped.select_for_update().only(
        "owner", "parent", "slot", "attempt", "job", "exclusive", "pool"
    )
    runs = {run.slot: run for run in locked.order_by("pk") if run.owner == owners[run.pk]}
    workflows.lock(run.parent_id for run in runs.values())  # Or a cancel could miss its child.
    attempts = Run.objects.filter(slot__in=runs, attempt__gt=1).select_for_update().order_by("pk")
    later = [
        run
        for run in attempts.only("slot", "parent", "attempt", "state")
        if run.attempt > runs[run.slot].attempt
    ]
    for started in (run for run in later if run.state != State.WAITING):
        runs.pop(started.slot, None)
    awaited = {(run.slot, run.parent_id) for run in later}
    runs = {s: run for s, run in runs.items() if not run.parent_id or (s, run.parent_id) in awaited}
    unrivalled = set(_unrivalled(list(runs.values())))
    # One that has ended is `running` only inside this transaction, so it can overlap nothing.
    taken = {run.pk for run in runs.values()} if have_ended else unrivalled
    Run.objects.filter(
        pk__in=[r.pk for r in later if r.slot in runs and runs[r.slot].pk in taken]
    ).delete()
    Run.objects.filter(pk__in=taken - unrivalled).update(exclusive=False)
    Run.objects.filter(pk__in=taken).update(
        state=State.RUNNING, reason="", finished_at=None, reservation=None
    )
    return taken


def _unrivalled(runs: Sequence[Run]) -> Iterator[int]:
    """Those that can run without an overlap, and within their pools."""
    pools = Pool.objects.select_for_update(no_key=True).filter(name__in={run.pool for run in runs})
    room = Counter({name: size or sys.maxsize for name, size in pools.values_list("name", "size")})
    running = Run.objects.filter(IS_RUNNING)
    room.subtract(running.filter(pool__in=list(room)).values_list("pool", flat=True))
    rivals = running.filter(job__in={run.job_id for run in runs}, exclusive=True)
    busy = set(rivals.values_list("job_id", flat=True))
    # The first condition lets the index of the job's history be used.
    since = same_job(
        scheduled_for__gte=OuterRef("scheduled_for"),
        started_at__gt=OuterRef("started_at"),
        exclusive=True,
    )
    overtaken = Run.objects.filter(Exists(since), pk__in=[run.pk for run in runs if run.exclusive])
    busy.update(overtaken.values_list("job_id", flat=True))
    for run in runs:
        if not (run.exclusive and run.job_id in busy) and not (run.pool and room[run.pool] <= 0):
            busy |= {run.job_id} if run.exclusive else set()
            room[run.pool] -= 1
            yield run.pk
