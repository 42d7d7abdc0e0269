"""The slots that fell due behind a run, judged as it ends and before a node can take one.

A busy cluster does this for most runs, so it takes a fixed number of statements and few models.
"""

from collections.abc import Mapping
from datetime import datetime

from django.db.models import F, Value

from jobs.engine import overdue
from jobs.engine.sql import News, announce, update_each
from jobs.models import Cause, Run, State
from jobs.schedules import ClockTrigger


def release(busy_until: Mapping[int, datetime], now: datetime) -> None:
    """For each job's id, when the run that held up its slots ended."""
    due = overdue.due_by(now).filter(job__in=busy_until)
    slots = due.filter(cause=Cause.CLOCK)
    skippable = slots.filter(job__overlap="skip").values_list("pk", "job_id", "due_at")
    if during := [pk for pk, job_id, due_at in skippable if due_at <= busy_until[job_id]]:
        overdue.skip(Run.objects.filter(pk__in=during, state=State.WAITING), overdue.STILL_RUNNING)
    overdue.skip_paused(due)
    overdue.skip_overlapping(due)
    # Waiting behind a run is not a misfire: the threshold counts from that run's end. A slot that
    # has used under a tenth of its threshold is not worth the write.
    waited = Value(now) - F("due_at")
    late = list(slots.filter(misfire_at__lt=F("due_at") + waited * 10).select_related("trigger"))
    for slot in late:
        if slot.trigger and isinstance(spec := slot.trigger.spec, ClockTrigger):
            slot.misfire_at = max(busy_until[slot.job_id], slot.due_at) + spec.misfire_threshold
        else:  # An edit removed its trigger, and the threshold with it. The slot is still owed.
            slot.misfire_at = None
    update_each(late, "misfire_at")
    announce(News.RUNS)
