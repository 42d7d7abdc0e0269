"""How a job is doing, as several endpoints reply."""

from datetime import datetime
from typing import Annotated

from ninja import Schema
from pydantic import Field

from jobs.engine.planning import calendars_for
from jobs.models import Job, Trigger
from jobs.operations.access import Actor
from jobs.queries.rows import JobRow, job_rows
from jobs.schedules import ClockTrigger


class TriggerRow(Schema):
    position: int = Field(description="In the job's list of triggers, from 0.")
    sentence: str
    paused: bool
    error: str = Field(description="Why its next slot can't be computed.")
    slots_in: str | None = Field(description="Its zone, if it is a cron, every or at trigger.")


class JobStatus(JobRow):
    version: int
    updated_at: datetime
    error: Annotated[str, Field(description="Why this version can't read its definition.")]
    triggers: list[TriggerRow]


def status_of(actor: Actor, job: Job) -> JobStatus:
    stored = list(job.triggers.all())
    calendars = calendars_for(stored)
    triggers = [
        TriggerRow(
            position=each.position,
            sentence=str(each),
            paused=each.paused,
            error=each.fault_with(calendars) or each.error,
            slots_in=_zone_of_slots(each),
        )
        for each in stored
    ]
    error = actor.shown(job.fault, job.group, job.definition)
    return JobStatus(
        **job_rows([job])[0],
        version=job.version,
        updated_at=job.updated_at,
        error=error,
        triggers=triggers,
    )


def _zone_of_slots(trigger: Trigger) -> str | None:
    is_clock = not trigger.fault and isinstance(trigger.spec, ClockTrigger)
    return trigger.spec.timezone if is_clock else None
