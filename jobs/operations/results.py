"""Results that a service reports later, for jobs whose call only starts the work."""

import json
from uuid import UUID

from django.db import transaction
from pydantic_core import to_json

from jobs.actions.output import Output
from jobs.actions.outputs import LARGEST_OUTPUTS, Outputs
from jobs.engine import workflows
from jobs.engine.encoding import storable
from jobs.engine.finishing import finish
from jobs.engine.results import Result
from jobs.engine.sql import database_now
from jobs.exceptions import Conflict, Invalid, NotFound, Problem
from jobs.models import Role, Run, Secret, State
from jobs.models.stored import secrets_named_in
from jobs.models.values import Values
from jobs.operations.access import Actor
from jobs.queries.connections import connections_in


def run_with_key(actor: Actor, key: UUID) -> Run:
    """The attempt that a report with this run key is about.

    That is the latest one that has started, since one that still waits has called nobody.
    """
    attempts = actor.visible(Run.objects.filter(slot=key), "job__group").defer("output")
    if not (runs := list(attempts.order_by("-attempt"))):
        raise NotFound(f"there is no run with the key {key}")
    return next((run for run in runs if run.started_at), runs[0])


@transaction.atomic
def report_result(
    actor: Actor,
    run: Run,
    success: bool,
    message: str = "",
    attempt: int | None = None,
    outputs: Outputs | None = None,
) -> Run:
    """End the run, even before the call's own reply. The same result again changes nothing."""
    actor.require(Role.OPERATOR, [run.job.group])
    if outputs and len(to_json(outputs)) > LARGEST_OUTPUTS:
        raise Invalid([Problem(("outputs",), "are over 256 KiB")])
    workflows.lock([run.parent_id])
    run = Run.objects.select_for_update().get(pk=run.pk)
    state = State.SUCCEEDED if success else State.FAILED
    definition = run.job.definition | (run.task.definition if run.task else {})
    definition = json.loads(run.work) if run.work else definition
    if run.is_workflow:
        raise Conflict(f"run {run.pk} is a workflow: report the result of one of its steps")
    if not (run.awaits_until or definition.get("await_result")):
        raise Conflict(f"run {run.pk} takes no result: its job does not have await_result")
    if attempt not in (None, run.attempt):
        raise Conflict(f"the result is for attempt {attempt}, and this is attempt {run.attempt}")
    if run.state == state:
        return run
    if run.state != State.RUNNING:
        when = "has not started" if run.state == State.WAITING else f"has ended: {run.state}"
        raise Conflict(f"run {run.pk} {when}")
    connections, inputs = connections_in(definition), Values.unpacked(run.inputs)
    names = secrets_named_in(definition).union(*(each.secrets for each in connections))
    output = Output([*(each.reveal() for each in Secret.named(names).values()), *inputs.secrets])
    is_sealed = bool(names or connections or inputs.is_sealed or definition.get("seals_outputs"))
    is_admins = bool(secrets_named_in(definition) or definition.get("job_is_admins"))
    given = Values.given(outputs or {}, output.secrets, seals=is_sealed, is_admins=is_admins)
    packed = given.packed() if outputs else None
    output.write(f"{run.output}\n{message}".strip("\n").encode(errors="replace"))
    first_line = output.masked(message).partition("\n")[0]
    reason = "" if success else first_line or "a failure was reported"
    reason, text = storable(reason), storable(output.text())
    finish([Result(run.pk, run.owner, state, database_now(), reason, output=text, outputs=packed)])
    return Run.objects.get(pk=run.pk)
