"""Taking due runs, and finding out when there will be more. Each is one round trip."""

import re
import time
from functools import cache

from django.db import IntegrityError
from django.db.models import BooleanField, DateTimeField, Exists, Subquery
from django.db.models.expressions import RawSQL

from cluster.database.statements import (
    Blank,
    blank,
    brief_transaction,
    compiled,
    in_one_trip,
    prepared,
)
from cluster.models import MAY_CLAIM, TAKES_RUNS, Node
from cluster.runner.claim_timer import BURST_SIZE, CLAIM_AHEAD, NAMED_TURN_SECONDS, TURN_SECONDS
from cluster.runner.store import Agenda, Claim, Claimed, Demand, Queue
from jobs.actions.base import Lane
from jobs.engine import eligibility
from jobs.models import Run, Secret, State

# A run that is due by this instant can be claimed now.
CLAIMABLE = f"(statement_timestamp() + interval '{CLAIM_AHEAD} s')"

# Of the nodes that suit a run, whether this one may take it yet. `taker` holds the available ones.
ITS_TURN = f"""CASE
    WHEN pinned_to <> '' THEN true
    WHEN nodes <> '{{}}' THEN due_at <= {CLAIMABLE} - (
        SELECT count(DISTINCT name) * interval '{NAMED_TURN_SECONDS} s' FROM taker
        WHERE array_position(nodes, name) < array_position(nodes, %s)
        AND taker.labels @> jobs_run.labels)
    WHEN %s OR due_at <= {CLAIMABLE} - interval '{TURN_SECONDS} s' THEN true
    ELSE %s = (
        SELECT (array_agg(id))[ticket %% greatest(count(*), 1) + 1] FROM taker
        WHERE taker.labels @> jobs_run.labels)
END"""

CLAIM = """
WITH taker AS MATERIALIZED ({takers}), chosen AS MATERIALIZED ({chosen} LIMIT {limit})
UPDATE jobs_run run
SET state = 'running', owner = %(id)s, node = %(name)s, reason = '',
    started_at = greatest(statement_timestamp(), due_at)
WHERE id = ANY(ARRAY(SELECT * FROM chosen))
RETURNING id, slot::text, attempt, date_part('epoch', scheduled_for), timezone,
    date_part('epoch', due_at), params::text, (
        SELECT CASE WHEN task_id IS NULL THEN work ELSE
            (job.work::jsonb || (SELECT work FROM jobs_task WHERE id = task_id))::text END
        FROM jobs_job job WHERE id = run.job_id)
"""

# A statement of its own, so that the claim counts the pool's runs after it has the lock.
LOCK_POOL = "SELECT id FROM jobs_pool WHERE name = %(pool)s FOR NO KEY UPDATE"
FITS_IN_POOL = f"least(%(limit)s, {eligibility.FREE_PLACES.format(pool='%(pool)s')})"

# For each lane: its next instant, and whether a burst is due then; and each pool's latest due run.
AGENDA = f"""
SELECT lane, pool, date_part('epoch', due), due > {CLAIMABLE}, lane = ANY(%(bulk)s) AND EXISTS (
    SELECT FROM jobs_run
    WHERE lane = lanes.lane AND state = 'waiting' AND NOT held
    AND due_at = due AND due > {CLAIMABLE}
    ORDER BY due_at OFFSET {BURST_SIZE})
FROM unnest(%(lanes)s::text[]) lanes (lane), LATERAL (
    (SELECT '' AS pool, due_at AS due FROM jobs_run
     WHERE lane = lanes.lane AND state = 'waiting' AND NOT held AND due_at > {CLAIMABLE}
     ORDER BY due_at LIMIT 1)
    UNION ALL
    SELECT pool, max(due_at) FROM (
        SELECT pool, due_at FROM jobs_run
        WHERE lane = lanes.lane AND state = 'waiting' AND NOT held AND due_at <= {CLAIMABLE}) due
    GROUP BY pool) agenda
"""
OWNED = "SELECT id, stop_request FROM jobs_run WHERE state = 'running' AND owner = %(id)s"
CLOCK = """SELECT extract(epoch FROM clock_timestamp())::float,
    EXISTS (SELECT FROM cluster_node WHERE id = %(id)s AND ended_at IS NULL)"""
SECRET_NAME = re.compile(r"secrets\.(\w+)", re.ASCII)


@cache
def _claim_statement(pooled: bool) -> str:
    this_node = Node.objects.filter(MAY_CLAIM, pk=blank("id"))
    by = RawSQL(f"greatest({CLAIMABLE}, to_timestamp(%s))", [Blank("reach")], DateTimeField())
    its_turn = RawSQL(ITS_TURN, [Blank("name"), Blank("out_of_turn"), Blank("id")], BooleanField())
    chosen = (
        Run.objects.filter(Exists(this_node), state=State.WAITING)
        .filter(lane=blank("lane"), pool=blank("pool"))
        .filter(eligibility.suits(blank("name"), Subquery(this_node.values("labels"))))
        .filter(its_turn, *eligibility.conditions(due_by=by).values())
        .order_by("-priority", "due_at")
        .select_for_update(skip_locked=True)
    )
    takers = Node.objects.filter(TAKES_RUNS).order_by("pk").values("id", "name", "labels")
    return CLAIM.format(
        takers=compiled(takers),
        chosen=compiled(chosen.values("pk")),
        limit=FITS_IN_POOL if pooled else "%(limit)s",
    )


def claim(node: Node, queue: Queue, demand: Demand) -> list[Claimed]:
    values = {"id": node.pk, "name": node.name, **queue._asdict(), **demand._asdict()}
    if queue.pool:
        # A pool's free places go to the highest priority, so the preferred node is ignored.
        values["out_of_turn"] = True
    statements = [LOCK_POOL] * bool(queue.pool) + [prepared(_claim_statement(bool(queue.pool)))]
    try:
        return list(map(Claimed._make, in_one_trip(statements, values)[-1]))
    except IntegrityError:  # Another node has just started a run of one of these jobs.
        return []


def claim_with_secrets(node: Node, queue: Queue, demand: Demand) -> Claim:
    """They are read as the runs start, so that a changed secret counts at once."""
    runs = claim(node, queue, demand)
    # Searching the text is far quicker than parsing it, and a name too many does no harm.
    names = SECRET_NAME.findall("".join([run.work for run in runs]))
    secrets: dict[str, str | None] = dict.fromkeys(names)
    if secrets:
        with brief_transaction():
            secrets.update(Secret.objects.filter(name__in=secrets).values_list("name", "sealed"))
    return Claim(runs, secrets)


def read_agenda(node: Node) -> Agenda:
    bulk = [str(lane) for lane in Lane if lane.is_bulk]
    values = {"id": node.pk, "lanes": [str(lane) for lane in node.capacity], "bulk": bulk}
    due, owned, [(now, is_alive)] = in_one_trip([AGENDA, OWNED, CLOCK], values)
    return Agenda(
        now - time.monotonic(),
        is_alive,
        {Queue(lane, pool): at for lane, pool, at, is_later, _ in due if is_later},
        {Queue(lane, pool): at for lane, pool, at, _, is_burst in due if is_burst},
        {Queue(lane, pool): at for lane, pool, at, is_later, _ in due if not is_later},
        dict(owned),
    )
