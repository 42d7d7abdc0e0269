"""The instants of a clock trigger, with its bounds, its calendar and its jitter applied."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from hashlib import blake2b
from typing import NamedTuple

from jobs.exceptions import suggestion
from jobs.schedules.calendars import Calendar
from jobs.schedules.cron.expression import FIELD_COUNTS, parse_cron
from jobs.schedules.days import END_OF_TIME, date_at, day_in
from jobs.schedules.instants import zone_named
from jobs.schedules.moves import Moved
from jobs.schedules.slots import Slots, Stretch, first_allowed, first_stretch
from jobs.schedules.triggers.base import ClockTrigger
from jobs.schedules.triggers.cron import CronSeries, usual_dst
from jobs.schedules.words import counted

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
SECOND, MILLISECOND = timedelta(seconds=1), timedelta(milliseconds=1)
# By how much a zone's new rules can differ from its old ones.
SMALLEST_SHIFT, LARGEST_SHIFT = timedelta(minutes=15), timedelta(hours=2)


class Entry(NamedTuple):
    """A row of the history: one slot that runs, or a stretch that the calendar skips, and why."""

    first: datetime
    last: datetime
    count: int  # type: ignore[assignment]  # hides tuple.count
    excluded: str | None


class Preview(NamedTuple):
    at: datetime
    note: str | None


def jitter_offset(jitter: timedelta, seed: int) -> timedelta:
    """How long after its nominal instant each of a trigger's slots is due."""
    spread = int.from_bytes(blake2b(str(seed).encode(), digest_size=8).digest())
    return spread % (jitter // MILLISECOND) * MILLISECOND


class Timetable:
    """A series counts in whole seconds from `_zero`, which is the epoch plus a fixed offset.

    The offset is the trigger's jitter, and the fraction of a second in the time that its interval
    counts from. `anchor` is when the trigger was made, and `seed` picks its jitter.
    """

    def __init__(
        self,
        trigger: ClockTrigger,
        anchor: datetime,
        calendar: Calendar | None = None,
        seed: int = 0,
        backwards: bool = False,
    ) -> None:
        """With `backwards`, a grid that has no `starts_at` also has slots before its anchor."""
        self._zone, self._calendar = trigger.timezone, calendar
        series = trigger.series(anchor)
        if backwards and not trigger.starts_at:
            series = series.extended_backwards()
        self._own = series
        if calendar and trigger.if_excluded != "skip":
            direction = 1 if trigger.if_excluded == "next" else -1
            series = Moved(series.zone, series.dst, series, calendar, direction)
        self._slots = Slots(series, calendar)
        self._zero = zero = EPOCH + trigger.fraction(anchor)
        self._first = -((zero - trigger.starts_at) // SECOND) if trigger.starts_at else 0
        self._last = (trigger.ends_at - zero) // SECOND if trigger.ends_at else END_OF_TIME
        if trigger.jitter:
            self._zero += jitter_offset(trigger.jitter, seed)

    def next_after(self, instant: datetime) -> datetime | None:
        second = first_allowed(self._slots, *self._range(instant))
        return None if second is None else self._instant(second)

    def entry_after(self, instant: datetime) -> Entry | None:
        """For the one after it, pass its `last`. A longer stretch than a year comes in parts."""
        return self._entry(first_stretch(self._slots, *self._range(instant)))

    def excluded(self, after: datetime, until: datetime) -> Entry | None:
        """All the slots in (after, until] that the calendar skips."""
        return self._entry(self._slots.skipped(*self._range(after, until)))

    def count(self, after: datetime, until: datetime) -> int:
        """How many slots run in (after, until]."""
        return self._slots.count(*self._range(after, until))

    def latest(self, after: datetime, until: datetime, n: int) -> list[datetime]:
        """The last n slots that run in (after, until], oldest first."""
        return [*map(self._instant, self._slots.latest(*self._range(after, until), n))]

    def moved_earlier(self, former: datetime) -> datetime | None:
        """The slot that was at `former`, if new rules for the zone have made it earlier."""
        following = self.next_after(former - MILLISECOND)
        for slot in self.latest(former - LARGEST_SHIFT - MILLISECOND, former - MILLISECOND, 1):
            shift = former - slot
            if not shift % SMALLEST_SHIFT and not (following and following - former <= shift):
                return slot
        return None

    def upcoming(self, after: datetime, n: int) -> list[Preview]:
        previews: list[Preview] = []
        while len(previews) < n and (at := self.next_after(after)):
            previews.append(Preview(at, "; ".join(self._notes(after, at)) or None))
            after = at
        return previews

    def _entry(self, stretch: Stretch | None) -> Entry | None:
        if not stretch:
            return None
        first, last = self._instant(stretch.first), self._instant(stretch.last)
        return Entry(first, last, stretch.slots, self._why_skipped(stretch.days))

    def _second(self, instant: datetime) -> int:
        return (instant - self._zero) // SECOND

    def _instant(self, second: int) -> datetime:
        return self._zero + second * SECOND

    def _range(self, after: datetime, until: datetime | None = None) -> tuple[int, int]:
        last = min(self._last, self._second(until)) if until else self._last
        return max(self._first, self._second(after) + 1), last

    def _why_skipped(self, seconds: tuple[int, ...]) -> str | None:
        if not (seconds and self._calendar):
            return None
        instants = (EPOCH + second * SECOND for second in seconds)
        return self._calendar.why_all_excluded(instants, self._zone)

    def _notes(self, previous: datetime, at: datetime) -> Iterator[str]:
        second, zone = self._second(at), zone_named(self._zone)
        was, now = previous.astimezone(zone), at.astimezone(zone)
        day = day_in(self._zone, date_at(self._zone, second))
        if now.utcoffset() != now.replace(fold=1 - now.fold).utcoffset():
            yield f"the {'second' if now.fold else 'first'} {now:%H:%M}, as the clocks go back"
        elif day.jump > 0 and second == day.start + day.change:
            yield "as the clocks go forward"
        elif now.utcoffset() != was.utcoffset():
            forward = now.replace(tzinfo=None) - was.replace(tzinfo=None) > at - previous
            yield f"after the clocks go {'forward' if forward else 'back'}"
        if not Slots(self._own, None).count(second, second):
            yield "moved from an excluded day"
        if (entry := self.entry_after(previous)) and entry.excluded:
            skipped = Slots(self._slots.series, None).count(*self._range(previous, at)) - 1
            yield f"after {counted(skipped, 'skipped slot')}: {entry.excluded}"
        if self._calendar:
            yield from self._calendar.warnings(now.year)


def cron_instants(
    expression: str, dialect: str | None, zone_name: str, after: datetime
) -> Iterator[datetime]:
    """A bad expression raises ValueError at the call, not at the first instant."""
    if dialect is not None and dialect not in FIELD_COUNTS:
        raise ValueError(f"{dialect!r} is not a dialect{suggestion(dialect, FIELD_COUNTS)}")
    cron, _ = parse_cron(expression, dialect)
    slots = Slots(CronSeries(zone_named(zone_name).key, usual_dst(cron), cron), None)

    def instants(second: int) -> Iterator[datetime]:
        while (found := first_allowed(slots, second + 1, END_OF_TIME)) is not None:
            yield EPOCH + (second := found) * SECOND

    return instants((after - EPOCH) // SECOND)
