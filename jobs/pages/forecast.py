"""How many runs fall due in each minute of the coming week."""

from bisect import bisect_left
from collections import Counter
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from django.db.models import Case, Count, F, Min, Q, When

from jobs.engine.planning import INSTANT
from jobs.models import AuditEntry, Calendar, Trigger
from jobs.operations.access import Actor
from jobs.schedules import Timetable

MINUTE, HOUR = timedelta(minutes=1), timedelta(hours=1)
HOURS = 7 * 24 + 2  # A week from any moment of the first hour, across a change of the clocks.
MOST_LISTED = 200  # A trigger with more runs in the week is counted by the hour.
RETIMES_NOTHING = ("ran", "retried", "cancelled", "backfilled")


class Source(NamedTuple):
    """The triggers that share a schedule, one of their jobs, and their minutes in each hour."""

    job_id: int
    triggers: int
    hours: dict[int, tuple[tuple[int, int], ...]]


class Forecast(NamedTuple):
    start: datetime
    minutes: list[int]
    sources: list[Source]

    def largest_at(self, minute: int) -> Source:
        hour, minute = divmod(minute, 60)
        return max(
            self.sources, key=lambda s: s.triggers * dict(s.hours.get(hour, ())).get(minute, 0)
        )


def forecast(actor: Actor, now: datetime) -> Forecast:
    """Worked out once an hour, and again after any change: each leaves an audit entry."""
    changes = AuditEntry.objects.exclude(verb__in=RETIMES_NOTHING).values_list("pk", "at")
    start = now.replace(minute=0, second=0, microsecond=0)
    return _forecast(Actor("", "", actor.grants), start, changes.first())


@lru_cache(maxsize=4)
def _forecast(actor: Actor, start: datetime, last_change: Any) -> Forecast:
    triggers = actor.visible(Trigger.objects.filter(active=True, error=""), "job__group")
    alike = (
        triggers.order_by()
        .annotate(
            grid=Case(When(definition__has_key="every", then=F("anchor"))),
            own=Case(When(Q(definition__has_any_keys=("jitter", "max_runs")), then=F("pk"))),
        )
        .values("definition", "grid", "own")
        .annotate(first=Min("pk"), triggers=Count("pk"))
    )
    sizes = {row["first"]: row["triggers"] for row in alike}
    calendars, sources = Calendar.load_all(), []
    patterns = Counter[tuple[int, tuple[tuple[int, int], ...]]]()
    for trigger in Trigger.objects.filter(pk__in=sizes):
        if timetable := trigger.timetable(calendars):
            hours = _hours(timetable, start, _end(trigger, timetable, start + HOURS * HOUR))
            sources.append(Source(trigger.job_id, sizes[trigger.pk], hours))
            for hour_and_pattern in hours.items():
                patterns[hour_and_pattern] += sizes[trigger.pk]
    minutes = [0] * (HOURS * 60)
    for (hour, pattern), size in patterns.items():
        for minute, runs in pattern:
            minutes[hour * 60 + minute] += runs * size
    return Forecast(start, minutes, sources)


def _end(trigger: Trigger, timetable: Timetable, end: datetime) -> datetime:
    """The end of the week, or of the trigger's `max_runs` if that comes first."""
    if (left := trigger.runs_left) is None:
        return end
    first = trigger.next_at or trigger.anchor
    seconds = range(max(0, (end - first) // timedelta(seconds=1)))
    last = bisect_left(
        seconds, left, key=lambda s: timetable.count(first - INSTANT, first + timedelta(seconds=s))
    )
    return min(end, first + timedelta(seconds=last) + INSTANT)


def _hours(
    timetable: Timetable, start: datetime, end: datetime
) -> dict[int, tuple[tuple[int, int], ...]]:
    def listed(since: datetime, until: datetime, most: int) -> Counter[int]:
        instants = timetable.latest(since - INSTANT, until - INSTANT, most)
        return Counter((instant - since) // MINUTE for instant in instants)

    hours: dict[int, tuple[tuple[int, int], ...]] = {}
    if timetable.count(start - INSTANT, end - INSTANT) <= MOST_LISTED:
        for minute, runs in listed(start, end, MOST_LISTED).items():
            hours[minute // 60] = (*hours.get(minute // 60, ()), (minute % 60, runs))
        return hours
    # Two hours with as many runs, and the first at the same time past the hour, are alike.
    known: dict[tuple[int, timedelta], tuple[tuple[int, int], ...]] = {}
    for hour in range(HOURS):
        since, until = start + hour * HOUR, min(start + (hour + 1) * HOUR, end)
        if runs := timetable.count(since - INSTANT, until - INSTANT):
            likeness = (runs, (timetable.next_after(since - INSTANT) or since) - since)
            if likeness not in known:
                known[likeness] = tuple(listed(since, until, runs).items())
            hours[hour] = known[likeness]
    return hours
