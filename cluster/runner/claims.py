"""Taking due runs, and finding out when there will be more. Each is one round trip."""

import re
import time
from functools import cache
from typing import NamedTuple

from django.db import IntegrityError
from django.db.models import BooleanField, DateTimeField, Exists, Q, Subquery
from django.db.models.expressions import RawSQL
from django.db.models.functions import Now

from cluster.database.statements import (
    Blank,
    blank,
    brief_transaction,
    compiled,
    in_one_trip,
    prepared,
)
from cluster.models import MAY_CLAIM, TAKES_RUNS, Node
from jobs.actions.base import Lane
from jobs.engine.overdue import earlier, same_job
from jobs.models import Cause, Run, Secret
from jobs.models.run import IS_READY, IS_RUNNING

# A bare race would go to the same node every time, so each run prefers one and the others wait
# a moment. For a list of nodes, the wait is for each available node that is named earlier.
SPREAD_SECONDS = 0.1
FALLBACK_SECONDS = 0.75
# A claim takes a few milliseconds, so it is made this far ahead and the node waits out the rest.
HEAD_START = 0.02
CLAIM_UP_TO = f"(statement_timestamp() + interval '{HEAD_START} s')"
# So many calls due at one instant take longer to claim, and get a longer head start.
CROWD, CROWD_HEAD_START = 500, 0.2

ITS_TURN = f"""CASE
    WHEN pinned_to <> '' THEN pinned_to = %s
    WHEN nodes <> '{{}}' THEN %s = ANY(nodes) AND due_at <= {CLAIM_UP_TO} - (
        SELECT count(DISTINCT name) * interval '{FALLBACK_SECONDS} s' FROM taker
        WHERE array_position(nodes, name) < array_position(nodes, %s)
        AND taker.labels @> jobs_run.labels)
    WHEN %s OR due_at <= {CLAIM_UP_TO} - interval '{SPREAD_SECONDS} s' THEN true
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
FREE_IN_POOL = """least(%(limit)s, greatest(0, (SELECT size FROM jobs_pool WHERE name = %(pool)s)
    - (SELECT count(*) FROM jobs_run WHERE state = 'running' AND pool = %(pool)s)))"""

AGENDA = f"""
SELECT lane, pool, date_part('epoch', due), due > {CLAIM_UP_TO}, lane = '{Lane.CALL}' AND EXISTS (
    SELECT FROM jobs_run
    WHERE lane = lanes.lane AND state = 'waiting' AND NOT held AND due_at = due
    AND due > {CLAIM_UP_TO}
    ORDER BY due_at OFFSET {CROWD})
FROM unnest(%(lanes)s::text[]) lanes (lane), LATERAL (
    (SELECT '' AS pool, due_at AS due FROM jobs_run
     WHERE lane = lanes.lane AND state = 'waiting' AND NOT held AND due_at > {CLAIM_UP_TO}
     ORDER BY due_at LIMIT 1)
    UNION ALL
    SELECT pool, max(due_at) FROM (
        SELECT pool, due_at FROM jobs_run
        WHERE lane = lanes.lane AND state = 'waiting' AND NOT held
        AND due_at <= {CLAIM_UP_TO}) due
    GROUP BY pool) agenda
"""
OWNED = "SELECT id, stop_request FROM jobs_run WHERE state = 'running' AND owner = %(id)s"
CLOCK = """SELECT extract(epoch FROM clock_timestamp())::float,
    EXISTS (SELECT FROM cluster_node WHERE id = %(id)s AND ended_at IS NULL)"""
SECRET_NAME = re.compile(r"secrets\.(\w+)", re.ASCII)


class Queue(NamedTuple):
    """The runs that one claim chooses among."""

    lane: str
    pool: str


class Demand(NamedTuple):
    limit: int
    out_of_turn: bool = False  # Take runs whichever node they prefer.
    reach: float = 0  # Also take those that are due by this instant.


class Claimed(NamedTuple):
    id: int
    slot: str
    attempt: int
    scheduled_for: float
    timezone: str
    due_at: float
    params: str | None
    work: str


class Agenda(NamedTuple):
    """Instants are seconds on the database's clock."""

    clock_offset: float  # The database's clock less the monotonic one here.
    is_alive: bool
    next_due: dict[Queue, float]
    crowds: dict[Queue, float]  # Those of `next_due` at which a crowd is due.
    last_due: dict[Queue, float]  # Of the runs that are due and still waiting.
    owned: dict[int, str]  # This node's running runs, each with why it must stop, if it must.


@cache
def _claim_statement(pooled: bool) -> str:
    turn = [Blank(name) for name in ("name", "name", "name", "out_of_turn", "id")]
    this_node = Node.objects.filter(MAY_CLAIM, pk=blank("id"))
    soon = RawSQL(f"greatest({CLAIM_UP_TO}, to_timestamp(%s))", [Blank("reach")], DateTimeField())
    is_behind_a_run = Exists(same_job(IS_RUNNING, exclusive=True))
    is_first_in_line = ~is_behind_a_run & ~Exists(earlier(soon, exclusive=True))
    # Slots after one that misfired are of its stretch, and wait with it to be judged.
    follows_no_misfire = ~Q(cause=Cause.CLOCK) | ~Exists(earlier(misfire_at__lte=Now()))
    chosen = (
        Run.objects.filter(IS_READY, Exists(this_node), lane=blank("lane"), due_at__lte=soon)
        .filter(pool=blank("pool"), labels__contained_by=Subquery(this_node.values("labels")))
        .filter(Q(misfire_at=None) | Q(misfire_at__gt=Now()))
        .filter(RawSQL(ITS_TURN, turn, BooleanField()))
        .filter(Q(is_first_in_line, exclusive=True) | Q(follows_no_misfire, exclusive=False))
        .order_by("-priority", "due_at")
        .select_for_update(skip_locked=True)
    )
    takers = Node.objects.filter(TAKES_RUNS).order_by("pk").values("id", "name", "labels")
    return CLAIM.format(
        takers=compiled(takers),
        chosen=compiled(chosen.values("pk")),
        limit=FREE_IN_POOL if pooled else "%(limit)s",
    )


def claim(node: Node, queue: Queue, demand: Demand) -> list[Claimed]:
    values = {"id": node.pk, "name": node.name, **queue._asdict(), **demand._asdict()}
    if queue.pool:
        values["out_of_turn"] = True  # Its seats go by priority.
    statements = [LOCK_POOL] * bool(queue.pool) + [prepared(_claim_statement(bool(queue.pool)))]
    try:
        return list(map(Claimed._make, in_one_trip(statements, values)[-1]))
    except IntegrityError:  # Another node has just started a run of one of these jobs.
        return []


def claim_with_secrets(
    node: Node, queue: Queue, demand: Demand
) -> tuple[list[Claimed], dict[str, Secret]]:
    """They are read as the runs start, so that a changed secret counts at once."""
    runs = claim(node, queue, demand)
    names = SECRET_NAME.findall("".join([run.work for run in runs]))
    if not names:
        return runs, {}
    with brief_transaction():
        return runs, Secret.named(set(names))


def read_agenda(node: Node) -> Agenda:
    values = {"id": node.pk, "lanes": [str(lane) for lane in node.capacity]}
    due, owned, [(now, is_alive)] = in_one_trip([AGENDA, OWNED, CLOCK], values)
    return Agenda(
        now - time.monotonic(),
        is_alive,
        {Queue(lane, pool): at for lane, pool, at, is_later, _ in due if is_later},
        {Queue(lane, pool): at for lane, pool, at, _, is_crowd in due if is_crowd},
        {Queue(lane, pool): at for lane, pool, at, is_later, _ in due if not is_later},
        dict(owned),
    )
