"""New runs, and the identity that stops a slot from being made twice."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import blake2b
from itertools import count
from typing import Any, Self

from jobs.engine.sql import INSERT_RUNS, execute
from jobs.models import Cause, Run, State, Trigger

TICKETS = 27_720  # Every count of nodes up to 12 divides it.


def slot_of(*cause: object, instant: datetime | None = None) -> str:
    """A UUID derived from the cause. The instant leads, so that new slots share index pages."""
    digest = blake2b(repr(cause).encode(), digest_size=16).hexdigest()
    lead = f"{round(instant.timestamp() * 1000) % 2**48:012x}" if instant else digest[:12]
    return f"{lead}8{digest[13:16]}8{digest[17:]}"  # Version 8 is for UUIDs of one's own design.


@dataclass(slots=True)
class NewRun:
    job_id: int
    slot: str
    cause: Cause
    scheduled_for: datetime
    attempt: int = 1
    trigger_id: int | None = None
    task_id: int | None = None
    lane: str = ""  # Counts only for a task with an action of its own.
    origin: str = ""
    recoveries: int = 0
    params: dict[str, Any] | None = None
    timezone: str = "UTC"
    pinned_to: str = ""
    due_at: datetime | None = None
    misfire_at: datetime | None = None
    state: State = State.WAITING
    reason: str = ""
    count: int = 1
    last_slot: datetime | None = None
    step: str | None = None
    inputs: str | None = None
    traceparent: str | None = None
    ticket: int = field(default_factory=lambda: random.randrange(TICKETS))

    @classmethod
    def of(cls, trigger: Trigger, instant: datetime, cause: Cause, **more: Any) -> Self:
        # The id names the instant as the trigger's first jitter would have it, so no edit changes
        # it. The anchor keeps two clusters that call one service from sending it the same key.
        named, anchor = instant, trigger.first_anchor or trigger.anchor
        if trigger.first_offset is not None:
            named += trigger.first_offset - trigger.offset
        return cls(
            trigger.job_id,
            slot_of(trigger.pk, anchor.timestamp(), named.timestamp(), instant=named),
            cause,
            instant,
            trigger_id=trigger.pk,
            params=trigger.spec.params or None,
            timezone=trigger.spec.timezone,
            **more,
        )

    @classmethod
    def after(cls, run: Run, cause: Cause, due_at: datetime, origin: str = "") -> Self:
        """The next attempt at the same slot."""
        return cls(
            run.job_id,
            str(run.slot),
            cause,
            run.scheduled_for,
            attempt=run.attempt + 1,
            trigger_id=run.trigger_id,
            task_id=run.task_id,
            lane=run.lane,
            origin=origin,
            recoveries=run.recoveries + (cause == Cause.RECOVERY),
            params=run.params,
            timezone=run.timezone,
            pinned_to=run.pinned_to,
            inputs=run.inputs,
            traceparent=run.traceparent,
            due_at=due_at,
            misfire_at=run.misfire_at if run.task_id and cause != Cause.MANUAL else None,
        )


def insert(runs: Sequence[NewRun]) -> list[int]:
    """The ids of those that did not exist yet."""
    return [row[0] for row in execute(INSERT_RUNS, runs, is_frequent=True)]


def insert_counted(runs: Sequence[NewRun], triggers: Sequence[Trigger]) -> None:
    """Insert slots, and add those that are new and will run to their triggers' counts."""
    turns: dict[int | None, Iterator[int]] = {
        trigger.pk: count(trigger.pk + trigger.planned) for trigger in triggers
    }
    for run in runs:  # A trigger's runs go to the nodes in turn, which is more even than chance.
        run.ticket = next(turns[run.trigger_id]) % TICKETS
    added = Counter(row[1] for row in execute(INSERT_RUNS, runs) if row[2] == State.WAITING)
    for trigger in triggers:
        trigger.planned += added[trigger.pk]
