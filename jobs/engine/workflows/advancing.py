"""Opening workflows and moving them on: the locks, the statements, and one that can't go on."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from django.db import InterfaceError, OperationalError, transaction
from django.db.models.expressions import RawSQL
from django.db.models.functions import Now
from pydantic_core import from_json

from jobs.engine.results import Result
from jobs.engine.sql import CHANNEL, News, announce, database_now, execute, update_each
from jobs.engine.workflows.flow import Flow
from jobs.engine.workflows.handover import Handed, Offer, handed
from jobs.engine.workflows.items import digest_of
from jobs.engine.workflows.plan import plan_for, with_task
from jobs.engine.workflows.progress import Progress, read_progress, resumed, stored_progress
from jobs.exceptions import Refusal
from jobs.models import Cause, Run, State, Workflow
from jobs.models.run import IS_RUNNING
from jobs.tracing import tracer

log = logging.getLogger(__name__)

NEVER = datetime(9000, 1, 1, tzinfo=UTC)  # The deadline of a workflow that has none.
MANY_ITEMS = 100  # These are saved at once: a transaction may not be idle for long.
# A workflow takes its definition as it is opened, which is later than its claim.
JOBS_VERSION = RawSQL("SELECT version FROM jobs_job WHERE id = job_id AND NOT carrier", [])

# The columns are `Flow`'s first fields. Of a table that it does not lock, a statement that has
# waited would read the old row, and so the run is locked too.
LOCK = """
SELECT id, job_id, slot, attempt, cause, date_part('epoch', scheduled_for), timezone, pinned_to,
    params::text, inputs, span,
    stop_request, stops_as, stops_all, needs_outputs, clock_timestamp(), digest,
    progress::text
FROM jobs_workflow workflow JOIN jobs_run run ON run.id = run_id
WHERE run_id = ANY(ARRAY(SELECT json_array_elements_text(%s)::bigint)) AND finished_at IS NULL
ORDER BY run_id FOR NO KEY UPDATE OF workflow, run
"""
NEXT_ID = "nextval(pg_get_serial_sequence('jobs_run', 'id'))"
# It gives the ids of the children that were handed over, and if that is one, an id for the next.
SAVE = f"""
WITH flow AS MATERIALIZED (
    SELECT * FROM json_to_recordset(%s) flow (id bigint, steps jsonb, items jsonb, new json)),
saved AS (
    UPDATE jobs_workflow old SET progress = steps,
        items = CASE WHEN flow.items = '{{}}' THEN old.items ELSE old.items || flow.items END
    FROM flow WHERE run_id = flow.id),
made AS (
    INSERT INTO jobs_run (
        parent_id, job_id, step, slot, position, item, work, inputs, timezone, pinned_to, due_at,
        ticket, lane, priority, nodes, labels, finished_at, attempt, recoveries, cause, state,
        reason, pool, exclusive, held, count, origin, stop_request, command, output, params,
        owner, node, started_at, traceparent, id)
    SELECT parent_id, job_id, step, slot, position, item, work, inputs, timezone, pinned_to, due_at,
        ticket, lane, priority, nodes, labels, finished_at, coalesce(attempt, 1),
        coalesce(recoveries, 0), coalesce(cause, 'step'), coalesce(state, 'waiting'),
        coalesce(reason, ''),
        coalesce((SELECT definition->>'pool' FROM jobs_connection WHERE name = connection), pool),
        false, false, 1, '', '', '', '', params, owner, coalesce(node, ''), started_at,
        traceparent, coalesce(child.id, {NEXT_ID})
    FROM flow, json_to_recordset(flow.new) child (
        parent_id bigint, job_id bigint, step text, slot uuid, position int, item text, work text,
        inputs text, timezone text, pinned_to text, due_at timestamptz, ticket int, lane text,
        priority int, nodes text[], labels text[], finished_at timestamptz, attempt int,
        recoveries int, cause text, state text, reason text, pool text, connection text,
        params jsonb, owner bigint, node text, started_at timestamptz, id bigint, traceparent text)
    RETURNING id, slot, state)
SELECT (SELECT json_object_agg(replace(slot::text, '-', ''), id) FROM made WHERE state = 'running'),
    (SELECT {NEXT_ID} FROM made WHERE state = 'running' HAVING count(*) = 1),
    (SELECT pg_notify('{CHANNEL}', '{News.RUNS}') FROM made WHERE state = 'waiting' LIMIT 1)
"""


class EndedChild(NamedTuple):
    result: Result
    parent: int
    step: str


def lock(run_ids: Iterable[int | None]) -> None:
    """Whoever will end a workflow's children, and may wait for locks, takes this one first."""
    execute(LOCK, [run_id for run_id in set(run_ids) if run_id])


def advance(children: Sequence[EndedChild], offer: Offer | None = None) -> list[Result]:
    """Gives the results of the workflows that have come to their end."""
    by_parent = defaultdict[int, list[EndedChild]](list)
    for child in children:
        by_parent[child.parent].append(child)
    return _each_apart(
        lambda ids: _advance({pk: by_parent[pk] for pk in ids}, offer), sorted(by_parent)
    )


def _advance(ended: dict[int, list[EndedChild]], offer: Offer | None) -> list[Result]:
    results, unsaved, taken = list[Result](), [], []
    for flow in map(_flow_from, execute(LOCK, list(ended), is_frequent=True)):
        for child in ended[flow.id]:
            flow.note_end(child.step, child.result)
        results += filter(None, [flow.advance()])
        unsaved.append(flow)
        if flow.items_handled > MANY_ITEMS:
            taken += _save(unsaved, offer)
            unsaved = []
    taken += _save(unsaved, offer)
    if offer:
        offer.taken += taken
    return results


def _save(flows: Sequence[Flow], offer: Offer | None) -> list[Handed]:
    takers = [flow for flow in flows if not flow.plan.is_confidential]
    taken = [(f, new) for f in takers for new in f.new if offer and offer.accept(new, f.now)]
    saved = execute(SAVE, [*map(changes_of, flows)], is_frequent=True)
    for flow, child in taken:
        ids, next_id, _ = saved[0]
        child["id"] = ids[child["slot"]]
        if offer and next_id:
            offer.note_chain(flow, child, next_id)
    return [handed(child["id"], flow, child) for flow, child in taken]


def changes_of(flow: Flow) -> dict[str, Any]:
    steps = stored_progress(flow.steps)
    return {"id": flow.id, "steps": steps, "items": flow.new_items, "new": flow.new}


def _flow_from(row: tuple[Any, ...]) -> Flow:
    *columns, digest, progress = row
    plan = plan_for(digest, lambda: Workflow.objects.only("definition").get(pk=row[0]).spec)
    return Flow(*columns, plan=plan, steps=read_progress(from_json(progress)))  # type: ignore[misc]


def open_workflows(claims: Sequence[Result], offer: Offer | None = None) -> list[Result]:
    """Open those that these nodes still have. Gives the results of any that end at once."""
    if not claims:
        return []
    owners = {claim.id: claim.owner for claim in claims}
    waiting = Run.objects.filter(IS_RUNNING, pk__in=owners, lane="workflow", owner__isnull=False)
    locked = waiting.select_related("job", "task").select_for_update(of=("self",))
    runs = {run.pk: run for run in locked if run.owner == owners[run.pk]}
    Run.objects.filter(pk__in=runs).update(
        owner=None, reservation=None, awaits_until=NEVER, version=JOBS_VERSION
    )
    cancelled = [
        Result(pk, None, State.CANCELLED, database_now(), runs.pop(pk).stop_request)
        for pk in [pk for pk, run in runs.items() if run.stop_request]
    ]
    return cancelled + _each_apart(lambda ids: _open([runs[pk] for pk in ids], offer), sorted(runs))


def _open(runs: Sequence[Run], offer: Offer | None) -> list[Result]:
    Workflow.objects.bulk_create([*map(_workflow_of, runs)])
    update_each([run for run in runs if run.awaits_until], "awaits_until")
    return _advance({run.pk: [] for run in runs}, offer)


def _workflow_of(run: Run) -> Workflow:
    """It also sets the run's deadline, if it has one."""
    definition = with_task(run.job.definition, run.task.definition if run.task else {})
    digest = digest_of(json.dumps(definition))
    new = Workflow(
        run=run, definition=definition, digest=digest, needs_outputs=run.job.needs_outputs
    )
    if tracer.is_on:
        new.span = tracer.span_of(str(run.slot), run.attempt, run.traceparent)
    plan = plan_for(digest, lambda: new.spec)
    if plan.spec.timeout and run.started_at:
        run.awaits_until = run.started_at + plan.spec.timeout
    steps = {name: Progress() for name in plan.steps}
    earlier = Workflow.objects.filter(run__slot=run.slot, run__attempt__lt=run.attempt)
    goes_on = run.attempt > 1 and run.cause in (Cause.MANUAL, Cause.RECOVERY)
    last = earlier.last() if goes_on else None
    if last and (run.step is not None or last.run.state != State.SUCCEEDED):
        steps, new.items = resumed(plan, read_progress(last.progress), run.step), last.items
    new.progress = stored_progress(steps)
    return new


def _each_apart(step: Callable[[list[int]], list[Result]], ids: list[int]) -> list[Result]:
    """A workflow that makes the step fail ends as failed, and the others go on."""
    try:
        with transaction.atomic():
            return step(ids) if ids else []
    except (OperationalError, InterfaceError):
        raise
    except Exception as error:
        if len(ids) > 1:
            half = len(ids) // 2
            return _each_apart(step, ids[:half]) + _each_apart(step, ids[half:])
        log.error("the workflow of run %s can't go on: %s", ids[0], type(error).__name__)
        cause = str(error) if isinstance(error, Refusal) else type(error).__name__
        return [_give_up(ids[0], f"the workflow can't go on: {cause}")]


def _give_up(run_id: int, reason: str) -> Result:
    live = Run.objects.filter(parent=run_id, finished_at=None)
    live.filter(owner=None).update(state=State.CANCELLED, reason=reason, finished_at=Now())
    live.update(stop_request=reason)
    announce(News.RUNS)
    return Result(run_id, None, State.FAILED, database_now(), reason)
