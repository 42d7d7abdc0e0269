"""When jobs next run."""

from collections.abc import Iterable
from datetime import datetime

from django.db.models import Min, Q, QuerySet

from jobs.actions.base import Lane, app_lane
from jobs.engine.overdue import IS_READY_IN_JOB
from jobs.engine.planning import INSTANT, calendars_for
from jobs.engine.sql import database_now
from jobs.models import App, Job, Run, Trigger
from jobs.models.run import IS_READY


def next_runs(jobs: Iterable[Job]) -> dict[int, datetime | None]:
    """By job id, the first instant after now at which a run is due. At most five queries."""
    upcoming: dict[int, datetime | None] = {job.pk: None for job in jobs}
    now = database_now()
    # Triggers are read first, so that a slot planned between the reads is seen twice, not missed.
    instants = _unplanned(list(upcoming), now)
    planned = Run.objects.filter(
        IS_READY_IN_JOB, job__in=list(upcoming), due_at__gt=now, parent=None
    )
    instants += planned.values_list("job_id").annotate(Min("due_at"))
    for job_id, instant in instants:
        upcoming[job_id] = min(instant, upcoming[job_id] or instant)
    return upcoming


def soonest(jobs: QuerySet[Job], count: int, now: datetime) -> list[int]:
    """The ids of the `count` jobs that run next, soonest first. Jobs with no next run are out."""
    planned = Run.objects.filter(IS_READY, job__in=jobs, due_at__gt=now, parent=None)
    unplanned = Trigger.objects.filter(job__in=jobs, next_at__isnull=False, error="")
    # Each can be read in order from an index, and so only as far as is needed.
    lanes = [*Lane, *map(app_lane, App.objects.values_list("name", flat=True))]
    sources = [planned.filter(lane=lane).values_list("due_at", "job") for lane in lanes]
    sources = [source.order_by("due_at", "job_id") for source in sources]
    cursors = unplanned.values_list("next_at", "job").order_by("next_at", "job_id")
    # One job can have many of the rows, so read more than `count`.
    reach = 4 * count
    while True:
        rows = sorted(cursors[:reach].union(*(source[:reach] for source in sources), all=True))
        first = list(dict.fromkeys(job_id for _, job_id in rows[:reach]))
        if len(first) >= count or len(rows) < reach:
            return first[:count]
        reach *= 4


def _unplanned(job_ids: list[int], now: datetime) -> list[tuple[int, datetime]]:
    """Each trigger's next slot that has no run yet, with its job's id.

    That is `next_at`, unless it is overdue or a calendar may exclude it.
    """
    triggers = Trigger.objects.filter(job__in=job_ids, next_at__isnull=False, error="").order_by()
    is_plain = Q(calendar=None, next_at__gt=now)
    cursors = list(triggers.filter(is_plain).values_list("job_id", "next_at"))
    others = list(triggers.exclude(is_plain))
    calendars = calendars_for(others)
    for trigger in others:
        assert trigger.next_at
        if trigger.fault_with(calendars):
            continue
        timetable, after = trigger.timetable(calendars), max(now, trigger.next_at - INSTANT)
        cursors.append((trigger.job_id, timetable.next_after(after) if timetable else now))
    return [(job_id, instant) for job_id, instant in cursors if instant]
