"""Reserving runs, and marking them as started. Each is one round trip."""

import json
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from django.db import IntegrityError, connection
from django.db.models import BooleanField, DateTimeField, Exists, Subquery
from django.db.models.expressions import RawSQL

from cluster.database.statements import (
    Blank,
    blank,
    brief_transaction,
    compiled,
    in_one_trip,
)
from cluster.models import MAY_CLAIM, TAKES_RUNS, Node
from cluster.runner.claim_timer import CLAIM_AHEAD, NAMED_TURN_SECONDS, TURN_SECONDS
from cluster.runner.postgres.apps import ONE_APP
from cluster.runner.postgres.pacing import FITS_IN_POOL, GIVEN_START, LOCK_POOL, PACING, SPACING
from cluster.runner.store import Claim, Claimed, ClaimQueue, Demand, StoredApp
from jobs.actions.base import app_of
from jobs.engine import eligibility, watermarks
from jobs.engine.prepared import prepared
from jobs.models import Run, Secret, State
from jobs.models.secret import OUTPUTS_KEY
from jobs.models.values import is_sealed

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

# Where a run's call goes. It is slow to work out, and needed only while slow calls fill a node.
HOST = """(
    SELECT coalesce(call->>'connection', substring(call->>'url' FROM '^.*?//[^/?#]+(?=[/?#]|$)'),
        call->>'url', 'the broker')
    FROM jobs_job job LEFT JOIN jobs_task task ON task.id = jobs_run.task_id, LATERAL (
        SELECT coalesce(jobs_run.work::jsonb->'http', jobs_run.work::jsonb->'remote_method',
            job.definition->'http', job.definition->'remote_method',
            task.work->'http', task.work->'remote_method')) action (call)
    WHERE job.id = jobs_run.job_id)"""
BUSY_HOSTS = f"""busy AS MATERIALIZED (
    SELECT {HOST} AS host FROM jobs_run WHERE state = 'running' AND owner = %(id)s
    AND lane = %(lane)s GROUP BY host HAVING count(*) >= %(limit)s),"""

# A run's version and its work are read in one snapshot, so they agree whatever is being edited.
# An edit writes its job's waiting runs. If it commits after that snapshot, `chosen` locks the new
# row while the work is still the old. So a row that has moved since is left for the next claim.
CLAIM = """
WITH {busy} taker AS MATERIALIZED ({takers}),
chosen AS MATERIALIZED ({chosen} LIMIT {limit}){pacing}
UPDATE jobs_run run
SET state = 'running', owner = %(id)s, node = %(name)s, reason = '',
    started_at = greatest(statement_timestamp(), due_at, {given_start}),
    reservation = {reservation},
    version = (
        SELECT version FROM jobs_job
        WHERE id = run.job_id AND NOT carrier AND run.parent_id IS NULL)
WHERE id = ANY(ARRAY(SELECT pk FROM chosen)) AND (ctid IN (SELECT locked FROM chosen)) IS TRUE
RETURNING id, slot::text, attempt,
    date_part('epoch', coalesce(scheduled_for, (
        SELECT scheduled_for FROM jobs_run parent WHERE id = run.parent_id))),
    timezone, date_part('epoch', coalesce({given_start}, due_at)), params::text,
    coalesce(run.work, (
        SELECT CASE WHEN task_id IS NULL AND NOT needs_outputs THEN work ELSE (
            job.work::jsonb || jsonb_build_object('needs_outputs', needs_outputs)
            || coalesce((SELECT work - 'task' FROM jobs_task WHERE id = task_id), '{{}}'))::text END
        FROM jobs_job job WHERE id = run.job_id)),
    reservation, {spacing}, inputs, traceparent,
    (SELECT work->>'task' FROM jobs_task WHERE id = run.task_id AND run.work IS NULL)
"""
# A reservation that a crash forgets costs nothing, and the commit of a mark flushes it too.
SKIP_FLUSH = "SET LOCAL synchronous_commit = off"

# The subquery's LIMIT keeps the planner to the primary key, whatever it believes of other indexes.
MARK = """
WITH started AS (
    SELECT run.id, run.reservation
    FROM unnest(%(ids)s::bigint[], %(reservations)s::bigint[]) wanted (id, reservation), LATERAL (
        SELECT id, reservation, owner, state, stop_request FROM jobs_run WHERE id = wanted.id
        LIMIT 1 FOR SHARE SKIP LOCKED) run
    WHERE run.reservation = wanted.reservation AND owner = %(id)s AND state = 'running'
    AND stop_request = '' AND EXISTS (
        SELECT FROM cluster_node WHERE id = %(id)s AND ended_at IS NULL AND expires_at > now()))
INSERT INTO jobs_startmark (owner, reservation, runs)
SELECT %(id)s, reservation, array_agg(id) FROM started GROUP BY reservation
RETURNING runs
"""

# One round trip, or on a slow link a run would always be too late for its pool's turn.
CREDENTIALS = r"""
WITH used AS MATERIALIZED (
    SELECT name, definition::text FROM jobs_connection WHERE name = ANY(%(wanted)s::text[]))
SELECT (SELECT json_object_agg(name, definition)::text FROM used),
    (SELECT json_object_agg(name, sealed)::text FROM jobs_secret
     WHERE name = ANY(%(names)s::text[] || ARRAY(
        SELECT found[1] FROM used, regexp_matches(definition, 'secrets\.(\w+)', 'g') found)))
"""
CONNECTION_NAME = re.compile(r'"connection": ("(?:[^"\\]|\\.)*")')
READS, SEALS_OUTPUTS = '"reads": [', '"seals_outputs": true'
SECRET_NAME = re.compile(r"secrets\.(\w+)", re.ASCII)


@cache
def _claim_statement(
    pooled: bool, avoids_busy_hosts: bool = False, of_app: bool = False, starts_one: bool = False
) -> str:
    this_node = Node.objects.filter(MAY_CLAIM, pk=blank("id"))
    by = RawSQL(f"greatest({CLAIMABLE}, to_timestamp(%s))", [Blank("also_due_by")], DateTimeField())
    its_turn = RawSQL(ITS_TURN, [Blank("name"), Blank("out_of_turn"), Blank("id")], BooleanField())
    runs = Run.objects.filter(parked=False, lane=blank("lane"))
    if starts_one:  # Its lane is compared in a way that keeps the planner to the primary key.
        in_lane = RawSQL("(lane = %s) IS TRUE", [Blank("lane")], BooleanField())
        runs = Run.objects.filter(in_lane, pk=blank("run"))
    chosen = (
        runs.filter(Exists(this_node), state=State.WAITING, pool=blank("pool"))
        .filter(eligibility.suits(blank("name"), Subquery(this_node.values("labels"))))
        .filter(its_turn, *eligibility.conditions(due_by=by).values())
        .annotate(locked=RawSQL("jobs_run.ctid", []))
        .order_by("-priority", "due_at")
        .select_for_update(skip_locked=True)
    )
    if avoids_busy_hosts:
        chosen = chosen.filter(RawSQL(f"{HOST} NOT IN (SELECT host FROM busy)", [], BooleanField()))
    takers = Node.objects.filter(TAKES_RUNS).order_by("pk").values("id", "name", "labels")
    if of_app:
        takers = takers.filter(RawSQL("%s = ANY(apps)", [Blank("app")], BooleanField()))
    return CLAIM.format(
        reservation="NULL" if starts_one else "pg_current_xact_id()::text::bigint",
        busy=BUSY_HOSTS * avoids_busy_hosts,
        takers=compiled(takers),
        chosen=compiled(
            chosen.values("pk", "locked", *("due_at", "cause", "attempt", "trigger_id") * pooled)
        ),
        pacing=PACING * pooled,
        given_start=GIVEN_START if pooled else "NULL::timestamptz",
        spacing=SPACING if pooled else "NULL",
        limit=FITS_IN_POOL if pooled else "%(limit)s",
    )


def claim(node: Node, queue: ClaimQueue, demand: Demand) -> list[Claimed]:
    return _claim(node, queue, demand)[0]


def _claim(node: Node, queue: ClaimQueue, demand: Demand) -> tuple[list[Claimed], list[StoredApp]]:
    app = app_of(queue.lane)
    values = {"id": node.pk, "name": node.name, "app": app, **queue._asdict(), **demand._asdict()}
    if queue.pool:
        # A pool's free places go to the highest priority, so the preferred node is ignored.
        values["out_of_turn"] = True
    is_pooled = bool(queue.pool)
    statement = prepared(_claim_statement(is_pooled, demand.avoids_busy_hosts, bool(app)))
    statements = [SKIP_FLUSH, *[LOCK_POOL] * is_pooled, statement, *[ONE_APP] * bool(app)]
    try:
        rows = in_one_trip(statements, values)
    except IntegrityError:  # Another node has just started a run of one of these jobs.
        return [], []
    apps = [*map(StoredApp._make, rows.pop())] if app else []
    return [*map(Claimed._make, rows[-1])], apps


def claim_with_secrets(node: Node, queue: ClaimQueue, demand: Demand) -> Claim:
    """They, connections and watermarks are read as the runs start, so a change counts at once."""
    return _with_credentials(*_claim(node, queue, demand))


def start_one(run_id: int, lane: str, node_id: int, name: str) -> Claim:
    """Claim this run, if it may start, is still in this lane and has no pool.

    It gets no reservation: the commit of the caller's transaction is its mark.
    """
    values: dict[str, Any] = {"id": node_id, "name": name, "run": run_id, "lane": lane, "pool": ""}
    with connection.cursor() as cursor:
        statement = prepared(_claim_statement(False, starts_one=True))
        cursor.execute(statement, values | Demand(1, out_of_turn=True)._asdict())
        cursor.nextset()
        return _with_credentials([*map(Claimed._make, cursor.fetchall())], [])


def _with_credentials(runs: list[Claimed], apps: list[StoredApp]) -> Claim:
    # Searching the text is far quicker than parsing it, and a name too many does no harm.
    text = "".join([run.work for run in runs])
    wanted = [json.loads(name) for name in set(CONNECTION_NAME.findall(text))]
    names = list(set(SECRET_NAME.findall(text)))
    if READS in text:
        runs = _with_watermarks(runs)
    may_seal = SEALS_OUTPUTS in text or (runs and any(app.sealed != "{}" for app in apps))
    if not (wanted or names or may_seal or any(is_sealed(run.inputs) for run in runs)):
        return Claim(runs, {}, apps=apps)
    asked = {"wanted": wanted, "names": [*names, OUTPUTS_KEY]}
    [[(connections, sealed)]] = in_one_trip([CREDENTIALS], asked)
    connections = json.loads(connections or "{}")
    names += SECRET_NAME.findall("".join(connections.values()))
    secrets = dict.fromkeys(names) | json.loads(sealed or "{}")
    if OUTPUTS_KEY not in secrets:
        with brief_transaction():
            secrets[OUTPUTS_KEY] = Secret.for_outputs().sealed
    return Claim(runs, secrets, connections, apps)


@brief_transaction()
def _with_watermarks(runs: list[Claimed]) -> list[Claimed]:
    handed = watermarks.hand_to({run.id: run.reservation for run in runs if READS in run.work})
    return [run._replace(inputs=handed.get(run.id, run.inputs)) for run in runs]


def mark_started(node: Node, runs: Sequence[Claimed]) -> set[int]:
    ids, reservations = [run.id for run in runs], [run.reservation for run in runs]
    values = {"id": node.pk, "ids": _array(ids), "reservations": _array(reservations)}
    return {run_id for (marked,) in in_one_trip([prepared(MARK)], values)[0] for run_id in marked}


def _array(numbers: list[int]) -> str:
    """Several times quicker than the driver's own, which looks at each item's type."""
    return f"{{{str(numbers)[1:-1]}}}"
