"""When the runs that a node holds are not those that the database says it holds."""

from collections.abc import Collection, Mapping

from cluster.database.statements import brief_transaction
from cluster.reaper import NODE_DIED
from jobs.engine.sql import News, announce
from jobs.models import Pool, Run, State
from jobs.models.run import IS_RUNNING


@brief_transaction()
def release(run_ids: Collection[int], owner: int) -> None:
    """Put back runs that were claimed and never started, as when a claim's reply is lost."""
    claimed = Run.objects.filter(IS_RUNNING, pk__in=run_ids, owner=owner, stop_request="")
    claimed.update(state=State.WAITING, owner=None, node="", started_at=None)
    announce(News.RUNS)


def take_back(owners: Mapping[int, int | None], have_ended: bool = False) -> set[int]:
    """Undo the reaping of runs whose node lived on; those that are `running` again.

    A blip must not cost a three-hour backup, but once a later attempt has started, that one counts.
    """
    reaped = Run.objects.filter(pk__in=owners, state=State.LOST, reason=NODE_DIED)
    taken = set()
    for run in reaped.select_for_update().defer("output"):
        later = Run.objects.filter(slot=run.slot, attempt__gt=run.attempt)
        states = set(later.select_for_update().values_list("state", flat=True))
        if run.owner != owners[run.pk] or states - {State.WAITING}:
            continue
        has_rival = _has_rival(run)
        if has_rival and not have_ended:
            continue
        later.delete()
        Run.objects.filter(pk=run.pk).update(
            state=State.RUNNING,
            reason="",
            finished_at=None,
            exclusive=run.exclusive and not has_rival,
        )
        taken.add(run.pk)
    return taken


def _has_rival(run: Run) -> bool:
    running = Run.objects.filter(IS_RUNNING)
    pool = Pool.objects.select_for_update(no_key=True).filter(name=run.pool).first()
    if pool and running.filter(pool=pool.name).count() >= pool.size:
        return True
    return run.exclusive and running.filter(job=run.job_id, exclusive=True).exists()
