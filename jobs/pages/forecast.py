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
VERBS_THAT_CHANGE_NO_SCHEDULE = ("ran", "retried", "cancelled", "backfilled", "acknowledged")


class TriggerGroup(NamedTuple):
    """Triggers that fire at the same times, so that those are worked out only once."""

    job_id: int  # One of their jobs, to name on the page.
    triggers: int
    hours: dict[int, tuple[tuple[int, int], ...]]  # By hour, pairs of a minute and its runs.
    usual: int  # The runs of one of them in an average minute.

    def excess_at(self, minute: int) -> int:
        hour, minute = divmod(minute, 60)
        return self.triggers * (dict(self.hours.get(hour, ())).get(minute, 0) - self.usual)


class Forecast(NamedTuple):
    start: datetime
    minutes: list[int]  # The runs in each minute from `start`.
    groups: list[TriggerGroup]

    def causes_of(self, minute: int) -> list[TriggerGroup]:
        """Those that crowd a minute, the largest first. One that fires all the time does not."""
        excesses = ((group.excess_at(minute), group) for group in self.groups)
        ranked = sorted((pair for pair in excesses if pair[0] > 0), key=lambda pair: -pair[0])
        return [group for _, group in ranked]


def forecast(actor: Actor, now: datetime) -> Forecast:
    """Cached by the hour and the latest audit entry, so that any edit refreshes it."""
    changes = AuditEntry.objects.exclude(verb__in=VERBS_THAT_CHANGE_NO_SCHEDULE).values_list(
        "pk", "at"
    )
    start = now.replace(minute=0, second=0, microsecond=0)
    return _forecast(Actor("", "", actor.grants), start, changes.first())


@lru_cache(maxsize=4)
def _forecast(actor: Actor, start: datetime, last_change: Any) -> Forecast:
    triggers = actor.visible(Trigger.objects.filter(active=True, error=""), "job__group")
    # Equal definitions fire together, except that an interval counts from its own anchor, and
    # that jitter and max_runs make a trigger's times its own.
    grouped = (
        triggers.order_by()
        .annotate(
            grid=Case(When(definition__has_key="every", then=F("anchor"))),
            own=Case(When(Q(definition__has_any_keys=("jitter", "max_runs")), then=F("pk"))),
        )
        .values("definition", "grid", "own")
        .annotate(first=Min("pk"), triggers=Count("pk"))
    )
    sizes = {row["first"]: row["triggers"] for row in grouped}
    calendars, groups = Calendar.load_all(), []
    patterns = Counter[tuple[int, tuple[tuple[int, int], ...]]]()
    for trigger in Trigger.objects.filter(pk__in=sizes):
        if not trigger.fault_with(calendars) and (timetable := trigger.timetable(calendars)):
            hours = _hours(timetable, start, _end(trigger, timetable, start + HOURS * HOUR))
            usual = round(sum(map(_runs_in, hours.values())) / (HOURS * 60))
            groups.append(TriggerGroup(trigger.job_id, sizes[trigger.pk], hours, usual))
            for hour_and_pattern in hours.items():
                patterns[hour_and_pattern] += sizes[trigger.pk]
    minutes = [0] * (HOURS * 60)
    for (hour, pattern), size in patterns.items():
        for minute, runs in pattern:
            minutes[hour * 60 + minute] += runs * size
    return Forecast(start, minutes, groups)


def _runs_in(pattern: tuple[tuple[int, int], ...]) -> int:
    return sum(runs for _, runs in pattern)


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
    def by_minute(since: datetime, until: datetime, most: int) -> Counter[int]:
        instants = timetable.latest(since - INSTANT, until - INSTANT, most)
        return Counter((instant - since) // MINUTE for instant in instants)

    hours: dict[int, tuple[tuple[int, int], ...]] = {}
    if timetable.count(start - INSTANT, end - INSTANT) <= MOST_LISTED:
        for minute, runs in by_minute(start, end, MOST_LISTED).items():
            hours[minute // 60] = (*hours.get(minute // 60, ()), (minute % 60, runs))
        return hours
    # Listing every run would be slow. Hours with the same number of runs, and the first at the
    # same time past the hour, are taken to have the same minutes.
    known: dict[tuple[int, timedelta], tuple[tuple[int, int], ...]] = {}
    for hour in range(HOURS):
        since, until = start + hour * HOUR, min(start + (hour + 1) * HOUR, end)
        if runs := timetable.count(since - INSTANT, until - INSTANT):
            key = (runs, (timetable.next_after(since - INSTANT) or since) - since)
            if key not in known:
                known[key] = tuple(by_minute(since, until, runs).items())
            hours[hour] = known[key]
    return hours
