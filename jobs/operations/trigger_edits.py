"""Finds each stored trigger's successor among a job's new ones.

A successor takes over the row. With it come the pause, the ids of the slots, how far they have been
accounted for, and the offset unless `jitter` has changed. If the times are the same, so do the
start of the grid (`anchor`) and the count towards `max_runs`.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from datetime import datetime
from typing import Any

from jobs.engine.sql import insert_each, update_each
from jobs.models import Job, Trigger
from jobs.models.stored import secrets_named_in
from jobs.schedules import TRIGGER_KINDS, TriggerSpec
from jobs.schedules.triggers.times import times_of
from jobs.specs.job import JobSpec

Written = dict[str, Any]

# What a trigger has in common with its successor, surest first. Among triggers that are alike in
# one of these, the first goes to the first. None matches nothing.
LIKENESSES: tuple[Callable[[Written], object], ...] = (
    lambda written: written,
    lambda written: (written["name"], times_of(written)) if "name" in written else None,
    lambda written: written.get("name"),
    lambda written: secrets_named_in(written.get("webhook")) or None,
    lambda written: (times_of(written), written.get("params")),
    times_of,
    lambda written: TRIGGER_KINDS.keys() & written.keys(),
)
REWRITTEN = (
    *("position", "definition", "calendar_id", "follows_id", "paused", "paused_by"),
    *("anchor", "first_anchor", "first_offset"),
)


def predecessors(wanted: Sequence[Written], stored: Sequence[Trigger]) -> dict[int, Trigger]:
    """By position in `wanted`."""
    found: dict[int, Trigger] = {}
    for likeness in LIKENESSES:
        if len(found) in (len(wanted), len(stored)):
            break
        left = [(t, likeness(t.definition)) for t in stored if t not in found.values()]
        for position, written in enumerate(wanted):
            if position not in found and (own := likeness(written)) is not None:
                for index, (trigger, theirs) in enumerate(left):
                    if theirs == own:
                        found[position] = trigger
                        del left[index]
                        break
    return found


class TriggerEdits:
    """`kept` are the stored triggers that have a successor, and `outdated` those that change or go.

    All keep their old definitions until `write`, because `replanning.stop` needs those.
    """

    def __init__(
        self, edited: Sequence[tuple[Job, JobSpec]], stored: Sequence[Trigger], by: str
    ) -> None:
        self.kept: list[Trigger] = []
        self.outdated: list[Trigger] = []
        self.retimed: list[Trigger] = []
        self.with_less_offset: list[tuple[Trigger, Trigger]] = []  # As it was, and as it is.
        self._wanted: list[tuple[Job, int, TriggerSpec, Written, Trigger | None]] = []
        self._by = by
        by_job: dict[int, list[Trigger]] = {}
        for trigger in stored:
            by_job.setdefault(trigger.job_id, []).append(trigger)
        for job, spec in edited:
            self._match(job, spec, by_job.get(job.pk, []))
        self._removed = list(set(stored) - set(self.kept))
        self.outdated += self._removed

    def _match(self, job: Job, spec: JobSpec, stored: Sequence[Trigger]) -> None:
        definitions = spec.definition.get("triggers", [])
        found = predecessors(definitions, stored)
        for position, (new, written) in enumerate(zip(spec.triggers, definitions, strict=True)):
            if trigger := found.get(position):
                self.kept.append(trigger)
                if trigger.definition != written:
                    self.outdated.append(trigger)
                # As for a job, `paused` acts only when the written value changes.
                if trigger.definition.get("paused", False) != new.paused:
                    self._pause(trigger, new.paused)
            self._wanted.append((job, position, new, written, trigger))

    def _pause(self, trigger: Trigger, paused: bool) -> None:
        trigger.paused = paused
        trigger.paused_by = (trigger.paused_by or self._by) if paused else ""

    def write(self, now: datetime, targets: Mapping[tuple[str, str], int]) -> list[Trigger]:
        """Store the new definitions, and return the triggers that were created."""
        created, anchor = [], now.replace(microsecond=0)
        for job, position, spec, written, kept in self._wanted:
            trigger = kept or Trigger(job=job, anchor=anchor)
            if not kept:
                self._pause(trigger, spec.paused)
                created.append(trigger)
            old = copy(kept) if kept and kept.definition != written else None
            trigger.position, trigger.definition, trigger.spec = position, written, spec
            trigger.calendar_id = targets.get(("calendar", written.get("calendar", "")))
            trigger.follows_id = targets.get(("after", written.get("after", "")))
            if old:
                self._succeed(old, trigger, anchor)
        Trigger.objects.filter(pk__in=[trigger.pk for trigger in self._removed]).delete()
        update_each(self.kept, *REWRITTEN)
        insert_each(created)
        return created

    def _succeed(self, old: Trigger, new: Trigger, anchor: datetime) -> None:
        if times_of(old.definition) != times_of(new.definition):
            new.first_anchor, new.anchor, new.planned = old.first_anchor or old.anchor, anchor, 0
            self.retimed.append(new)
        if new.offset != old.offset and new.first_offset is None:
            new.first_offset = old.offset
        if new.offset < old.offset:
            self.with_less_offset.append((old, new))
