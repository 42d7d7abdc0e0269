"""Names the pool as the cause of a missed slot, where it was the pool and not a lack of nodes."""

from collections.abc import Iterable, Mapping
from datetime import timedelta

from django.db.models import Count, Min, QuerySet

from jobs.engine.slots import NewRun
from jobs.engine.sql import database_now
from jobs.models import Pool, Run, State
from jobs.models.run import IS_RUNNING

NO_NODE = "no node could start it in time"
# A slot that is judged later than this had no leader, as in an outage. The pool may have filled up
# only since, with the backlog.
JUDGED_WITHIN = timedelta(seconds=15)

PoolWaits = Mapping[int | None, str]


def pool_waits(slots: QuerySet[Run]) -> PoolWaits:
    """By trigger id, what the pool has done to keep these waiting slots from starting."""
    deadlines = slots.exclude(pool="").order_by().values_list("trigger", "pool")
    if not (rows := list(deadlines.annotate(Min("misfire_at")))):
        return {}
    now, pools = database_now(), Pool.objects.in_bulk({row[1] for row in rows}, field_name="name")
    running = Run.objects.filter(IS_RUNNING, pool__in=pools).values_list("pool")
    in_use = {name: rest for name, *rest in running.annotate(Count("pk"), Min("started_at"))}
    waits = {}
    for trigger_id, name, deadline in rows:
        if not (pool := pools.get(name)):
            continue
        used, busy_since = in_use.get(name, (0, now))
        if deadline and busy_since > deadline + JUDGED_WITHIN:
            continue
        if pool.size is not None and used >= pool.size:
            waits[trigger_id] = f"the pool {name} was full"
        elif pool.last_turn_at and (now - pool.last_turn_at).total_seconds() < (pool.spacing or 0):
            waits[trigger_id] = f"the pool {name} starts only {pool.rate}"
    return waits


def name_pools(runs: Iterable[NewRun], waits: PoolWaits) -> None:
    for run in runs:
        if run.state == State.MISSED and run.trigger_id in waits:
            run.reason = run.reason.replace(NO_NODE, waits[run.trigger_id])
