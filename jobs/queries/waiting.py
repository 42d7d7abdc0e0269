"""Why a run has not started. It is derived from live runs, so it can't go stale."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import Count

from jobs.models import Pool, Run, State
from jobs.schedules.elapsed import duration

PROMPT = timedelta(seconds=2)


def explain(runs: Sequence[Run], now: datetime) -> list[tuple[Run, str]]:
    """Each run with its reason: the stored one, or for a waiting run what it waits for."""
    waiting = [run for run in runs if run.state == State.WAITING]
    running = Run.objects.filter(state=State.RUNNING)
    blockers = running.filter(job__in={run.job_id for run in waiting}, exclusive=True)
    ahead = dict(blockers.values_list("job", "pk"))
    pools = {run.pool for run in waiting if run.pool}
    used = Counter(dict(running.filter(pool__in=pools).values_list("pool").annotate(Count("pk"))))
    full = {p.name: p.size for p in Pool.objects.filter(name__in=pools) if used[p.name] >= p.size}

    def why(run: Run) -> str:
        if run.state == State.RUNNING and run.stop_request:
            return f"stopping: {run.stop_request}"
        if run.state == State.RUNNING and run.awaits_until:
            return f"awaiting its result for another {duration(run.awaits_until - now)}"
        if run.state != State.WAITING:
            return run.reason
        if run.held:
            return "held until its job is resumed"
        if run.due_at > now:
            return f"{'retry ' if run.attempt > 1 else ''}due in {duration(run.due_at - now)}"
        if run.exclusive and run.job_id in ahead:
            return f"behind run {ahead[run.job_id]}, which is still going"
        if run.pool in full:
            return f"the pool {run.pool} is full ({full[run.pool]} at once)"
        return run.reason or ("starting" if now - run.due_at < PROMPT else "no node has taken it")

    return [(run, why(run)) for run in runs]
