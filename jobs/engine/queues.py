"""The slots that fell due behind a run, judged as it ends and before a node can take one.

A busy cluster does this for most runs, so it takes a fixed number of statements and few models.
"""

from collections.abc import Collection

from django.db.models import F, Value

from jobs.engine import overdue, overlap
from jobs.engine.sql import News, announce, database_now, update_each
from jobs.models import Cause, Run
from jobs.schedules import ClockTrigger


def release(run_ids: Collection[int]) -> None:
    """These runs have just ended, and slots of their jobs are due."""
    runs, now = Run.objects.filter(pk__in=run_ids), database_now()
    ended = overlap.busy(runs)
    busy_until = {run.job_id: run.finished_at or now for run in ended}
    ran = [run for run in ended if run.started_at]
    due = overdue.due_by(now).filter(job__in=busy_until)
    slots = due.filter(cause=Cause.CLOCK)
    overdue.skip_paused(due)
    overlap.skip_behind(due, ran)
    overlap.skip_overlapping(due, ran)
    # Waiting behind a run is not a misfire: the threshold counts from that run's end. A slot that
    # has used under a tenth of its threshold is not worth the write.
    waited = Value(now) - F("due_at")
    late = list(slots.filter(misfire_at__lt=F("due_at") + waited * 10).select_related("trigger"))
    for slot in late:
        spec = slot.trigger.spec if slot.trigger and not slot.trigger.fault else None
        if isinstance(spec, ClockTrigger):
            slot.misfire_at = max(busy_until[slot.job_id], slot.due_at) + spec.misfire_threshold
        else:  # Its trigger no longer gives a threshold. The slot is still owed.
            slot.misfire_at = None
    update_each(late, "misfire_at")
    announce(News.RUNS)
