"""A trigger's next times, for its job's page and, before it is saved, the editor and the API."""

from datetime import datetime
from typing import NamedTuple

from jobs.models import Run, Trigger
from jobs.models.calendar import Calendars
from jobs.schedules import ClockTrigger, Preview, TriggerSpec, spell_duration
from jobs.schedules.triggers.times import times_of
from jobs.schedules.words import counted


class Outlook(NamedTuple):
    times: list[Preview]
    remark: str  # Why there are no times, or how the real ones will differ.


def next_times(trigger: Trigger, calendars: Calendars, now: datetime, count: int) -> list[Preview]:
    """At most `count`, and no more than its `max_runs` leaves. It need not be active."""
    if not (timetable := trigger.timetable(calendars)):
        return [Preview(trigger.next_at, None)] if trigger.next_at else []
    if (limit := trigger.spec.max_runs) is not None:
        count = min(count, max(0, limit - trigger.planned + _planned_ahead(trigger, now)))
    return timetable.upcoming(now, count) if count else []


def outlook(
    spec: TriggerSpec, saved: Trigger | None, calendars: Calendars, now: datetime, count: int
) -> Outlook:
    """What saving `spec`, in place of `saved` if there is one, would give."""
    if not isinstance(spec, ClockTrigger):
        return Outlook([], "")
    written, remarks = spec.written(), []
    draft = Trigger(pk=saved.pk if saved else 0, definition=written)
    if saved and times_of(saved.definition) == times_of(written):
        draft.job_id, draft.anchor, draft.planned = saved.job_id, saved.anchor, saved.planned
    else:
        draft.anchor = now.replace(microsecond=0)
        if "every" in written and not spec.starts_at:
            remarks.append("These are as if it were saved now.")
    if spec.jitter and not saved:  # The offset comes from the id that it has yet to get.
        del written["jitter"]
        remarks.append(f"Jitter adds up to {spell_duration(spec.jitter)}, fixed when it is saved.")
    if times := next_times(draft, calendars, now, count):
        return Outlook(times, " ".join(remarks))
    if spec.max_runs and draft.runs_left == 0:
        return Outlook([], f"It has used its {counted(spec.max_runs, 'run')}.")
    return Outlook([], "It has no time in the future.")


def _planned_ahead(trigger: Trigger, now: datetime) -> int:
    """Its runs that count towards `max_runs` already, but are not due yet."""
    if not trigger.planned:
        return 0
    runs = Run.objects.filter(job=trigger.job_id, trigger=trigger.pk, scheduled_for__gt=now)
    return runs.filter(finished_at=None).count()
