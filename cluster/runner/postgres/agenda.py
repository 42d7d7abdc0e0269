"""Reading when runs are due and which this node owns, in one round trip."""

import math
import time
from contextlib import suppress

from cluster.database.statements import (
    in_one_trip,
)
from cluster.models import Node
from cluster.runner.claim_timer import BURST_SIZE
from cluster.runner.postgres.apps import APPS
from cluster.runner.postgres.claims import CLAIMABLE
from cluster.runner.store import Agenda, ClaimQueue, Owned, StoredApp
from jobs.actions.base import Lane, app_lane
from jobs.engine import eligibility
from jobs.schedules import parse_duration

OPENED_AT_ONCE = 20

# For each queue: its next instant, its latest run that is due, and whether a burst is next.
# `level` steps through the index from one pool and priority to the next, reading none in between.
# With `priority =` for the instants, PostgreSQL could choose an index that mixes all the pools.
READY = "FROM jobs_run WHERE state = 'waiting' AND NOT held AND NOT parked AND lane = level.lane"
IN_POOL = f"{READY} AND pool = level.pool"
FIRST = "ORDER BY pool, priority DESC, due_at LIMIT 1"
AGENDA = f"""
WITH RECURSIVE level (lane, pool, priority) AS (
    SELECT lane, first.* FROM unnest(%(lanes)s::text[]) level (lane),
        LATERAL (SELECT pool, priority {READY} {FIRST}) first
    UNION ALL
    SELECT lane, next.* FROM level, LATERAL (
        (SELECT pool, priority {IN_POOL} AND priority < level.priority {FIRST})
        UNION ALL (SELECT pool, priority {READY} AND pool > level.pool {FIRST})
        LIMIT 1) next),
instants AS MATERIALIZED (
    SELECT lane, pool, priority, {eligibility.NEXT_TURN.format(pool="level.pool")} AS turn,
        (SELECT due_at {IN_POOL} AND priority <= level.priority AND due_at > {CLAIMABLE}
         ORDER BY priority DESC, due_at LIMIT 1) AS next_at,
        (SELECT due_at {IN_POOL} AND priority >= level.priority AND due_at <= {CLAIMABLE}
         ORDER BY priority, due_at DESC LIMIT 1) AS last_at
    FROM level)
SELECT lane, pool, date_part('epoch', turn), date_part('epoch', next_at),
    date_part('epoch', last_at), pool = '' AND lane = ANY(%(bulk)s) AND EXISTS (
        SELECT {IN_POOL} AND priority = level.priority AND due_at = next_at OFFSET {BURST_SIZE})
FROM instants level
"""
# For a run with processes that must not overlap another: when its job's next run is due, and the
# fixed delays that would start one after it. The first few that wait are enough to tell.
# Runs of which the same holds come in one row, since a burst has thousands.
OWNED = """
SELECT array_agg(id), stop_request, rival_at, delays FROM jobs_run run LEFT JOIN LATERAL (
    SELECT date_part('epoch', least(min(next_at), (
        SELECT min(due_at) FROM (
            SELECT due_at FROM jobs_run WHERE job_id = run.job_id AND state = 'waiting'
            AND held::int = 0 AND scheduled_for IS NOT NULL
            ORDER BY scheduled_for LIMIT 20) first))),
        array_agg(definition->>'delay') FILTER (WHERE definition ? 'delay')
    FROM jobs_trigger WHERE job_id = run.job_id AND active
    HAVING run.lane <> ALL(%(bulk)s) AND (run.exclusive OR (
        SELECT exclusive FROM jobs_run parent WHERE id = run.parent_id))) rival (rival_at, delays)
    ON true
WHERE state = 'running' AND owner = %(id)s GROUP BY stop_request, rival_at, delays
"""
CLOCK = """SELECT extract(epoch FROM clock_timestamp())::float,
    EXISTS (SELECT FROM cluster_node WHERE id = %(id)s AND ended_at IS NULL)"""


def capacity_of(node: Node) -> dict[str, int]:
    return {**node.capacity, Lane.WORKFLOW: OPENED_AT_ONCE}


def read_agenda(node: Node) -> Agenda:
    bulk = [str(lane) for lane in Lane if lane.is_bulk]
    lanes = [*map(str, capacity_of(node)), *map(app_lane, node.apps)]
    values = {"id": node.pk, "lanes": lanes, "bulk": bulk}
    levels, owned, apps, [(now, is_alive)] = in_one_trip([AGENDA, OWNED, APPS, CLOCK], values)
    runs: dict[int, Owned] = {}
    for run_ids, stop, at, delays in owned:
        runs |= dict.fromkeys(run_ids, Owned(stop, _earliest(now, at, delays)))
    agenda = Agenda(
        now - time.monotonic(), is_alive, {}, {}, {}, runs, [*map(StoredApp._make, apps)]
    )
    for lane, pool, turn, next_at, last_at, is_burst in levels:
        queue = ClaimQueue(lane, pool)
        if next_at:
            earliest = min(next_at, agenda.next_due.get(queue, math.inf))
            agenda.next_due[queue] = max(earliest, turn or 0)
        if last_at:
            agenda.last_due[queue] = max(last_at, turn or 0, agenda.last_due.get(queue, 0))
        if is_burst:
            agenda.bursts[queue] = min(next_at, agenda.bursts.get(queue, math.inf))
    # A burst is claimed ahead only once it is next.
    for queue in [queue for queue, at in agenda.bursts.items() if at > agenda.next_due[queue]]:
        del agenda.bursts[queue]
    return agenda


def _earliest(now: float, next_at: float | None, delays: list[str] | None) -> float:
    earliest = next_at or math.inf
    for delay in delays or ():
        with suppress(ValueError):  # A trigger that can't be read starts nothing.
            earliest = min(earliest, now + parse_duration(delay).total_seconds())
    return earliest
