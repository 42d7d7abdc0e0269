"""Matches a job's new triggers with its stored ones.

A trigger that is matched keeps its row, and so the start of its intervals (`anchor`) and its count
towards `max_runs`.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

from jobs.engine.sql import insert_each, update_each
from jobs.models import Job, Trigger
from jobs.schedules import TriggerSpec
from jobs.specs.job import JobSpec

Written = dict[str, Any]

# A trigger that differs only in these is still the same trigger.
NON_TIMING_KEYS = frozenset({
    "name", "params", "paused", "ends_at", "max_runs", "calendar", "if_excluded",
    "misfire", "misfire_threshold", "misfire_limit",
})  # fmt: skip


def timing(written: Written) -> Written:
    return {key: value for key, value in written.items() if key not in NON_TIMING_KEYS}


class TriggerEdits:
    """`kept` are the stored triggers that stay, and `outdated` those that change or go.

    All keep their old definitions until `write`, because `planning.stop` needs those.
    """

    def __init__(self, edited: Sequence[tuple[Job, JobSpec]], stored: Sequence[Trigger]) -> None:
        self.kept: list[Trigger] = []
        self.outdated: list[Trigger] = []
        self._wanted: list[tuple[Job, int, TriggerSpec, Written, Trigger | None]] = []
        by_job: dict[int, list[Trigger]] = {}
        for trigger in stored:
            by_job.setdefault(trigger.job_id, []).append(trigger)
        for job, spec in edited:
            self._match(job, spec, by_job.get(job.pk, []))
        self._removed = [trigger for unmatched in by_job.values() for trigger in unmatched]
        self.outdated += self._removed

    def _match(self, job: Job, spec: JobSpec, unmatched: list[Trigger]) -> None:
        def take(written: Written, part: Callable[[Written], Written]) -> Trigger | None:
            found = next((t for t in unmatched if part(t.definition) == part(written)), None)
            if found:
                unmatched.remove(found)
            return found

        definitions = spec.definition.get("triggers", [])
        identical = [take(written, dict) for written in definitions]
        for position, (new, written) in enumerate(zip(spec.triggers, definitions, strict=True)):
            if trigger := identical[position] or take(written, timing):
                self.kept.append(trigger)
                if trigger.definition != written:
                    self.outdated.append(trigger)
                if trigger.definition.get("paused", False) != new.paused:
                    trigger.paused = new.paused
            self._wanted.append((job, position, new, written, trigger))

    def write(self, now: datetime, targets: Mapping[tuple[str, str], int]) -> list[Trigger]:
        """Store the new definitions, and return the triggers that were created."""
        created = []
        for job, position, spec, written, kept in self._wanted:
            trigger = kept or Trigger(
                job=job, paused=spec.paused, anchor=now.replace(microsecond=0)
            )
            trigger.position, trigger.definition, trigger.spec = position, written, spec
            trigger.calendar_id = targets.get(("calendar", written.get("calendar", "")))
            trigger.follows_id = targets.get(("after", written.get("after", "")))
            if not kept:
                created.append(trigger)
        Trigger.objects.filter(pk__in=[trigger.pk for trigger in self._removed]).delete()
        update_each(self.kept, "position", "definition", "calendar_id", "paused")
        insert_each(created)
        return created
