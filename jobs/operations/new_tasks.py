"""The row for a task that has been asked for, and the job that it runs under."""

import json
from collections.abc import Sequence
from datetime import datetime
from secrets import token_bytes
from typing import Any
from uuid import UUID

from jobs.actions.attempt import AppTask
from jobs.engine.slots import slot_of
from jobs.exceptions import Invalid, NotFound, Problem
from jobs.models import Job, Role, Task
from jobs.operations.access import Actor
from jobs.operations.reschedule import editing, update_held
from jobs.queries.jobs import find_job
from jobs.specs.names import CARRIER, split_job
from jobs.specs.strict import keys_of
from jobs.specs.task import TaskSpec
from jobs.specs.work import Work


def jobs_of(actor: Actor, specs: Sequence[TaskSpec]) -> list[Job]:
    keys = [spec.job_key or f"{spec.its_group}/{CARRIER}" for spec in specs]
    jobs: dict[str, Job | NotFound] = {}
    for key in set(keys):
        group, name = split_job(key)
        try:
            jobs[key] = _carrier(group) if name == CARRIER else find_job(actor, key)
        except NotFound as unknown:
            jobs[key] = unknown
    found = [jobs[key] for key in keys]
    if problems := [
        Problem((index, "job"), str(job))
        for index, job in enumerate(found)
        if isinstance(job, NotFound)
    ]:
        raise Invalid(problems)
    return [job for job in found if isinstance(job, Job)]


def _carrier(group: str) -> Job:
    stored = Job.with_deleted.filter(group=group, name=CARRIER)
    if job := stored.first():
        return job
    identity = {"group": group, "name": CARRIER}
    with editing():
        job, _ = stored.get_or_create(
            group=group,
            name=CARRIER,
            carrier=True,
            definition=identity | {"overlap": "allow"},
            work=json.dumps(identity),
            overlap="allow",
            exclusive=False,
        )
        update_held([job])
    return job


def new_task(actor: Actor, spec: TaskSpec, job: Job, now: datetime) -> Task:
    """Every field is given, as Django is slow to look up defaults."""
    slot = UUID(slot_of(token_bytes(16), instant=spec.at))
    return Task(
        id=None,
        slot=slot,
        job_id=job.pk,
        group=job.group,
        key=spec.key or str(slot),
        name=spec.name or "",
        definition=spec.definition,
        work=_work(actor, spec, spec.key or str(slot)),
        params=spec.params or None,
        lane="" if spec.job else spec.action.lane,
        at=spec.at,
        expires_at=spec.expires_at,
        holds_key=True,
        planned=False,
        outcome="",
        reason="",
        ended_at=None,
        replaces=None,
        replaced_by=None,
        created_at=now,
        created_by=actor.name,
        traceparent=spec.traceparent or actor.traceparent,
    )


def _work(actor: Actor, spec: TaskSpec, key: str) -> dict[str, Any]:
    work = {name: value for name, value in spec.definition.items() if name in keys_of(Work)}
    if spec.app:
        only_declared = not actor.may(Role.ADMIN, spec.its_group)
        work["task"] = AppTask(key, only_declared, spec.exact_arguments)
    if spec.exact_arguments:
        work["python"] = work["python"] | {"args": [], "kwargs": {}}
    return work
