"""Searches and counts a series under a calendar, in whole seconds since the epoch."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from jobs.schedules.calendars import Calendar
from jobs.schedules.days import END_OF_TIME, ONE_DAY, date_at, day_in
from jobs.schedules.masks import DAY, backwards, before, earliest
from jobs.schedules.series import Series

# These limits end a search that would never find a slot, as for a time that always falls in the
# daylight-saving gap, or a calendar that excludes everything.
MOST_EXCLUDED_DAYS = 750  # Days in a row whose slots are all excluded.
LONGEST_EXCLUSION = 12 * 366 * DAY  # Long enough for a date to fall on every weekday.
LONGEST_STRETCH = 366 * DAY  # Of skipped slots, in one row of the history.
# Dates in a row that a series offers and that have no slot. A moved series offers every date
# within FURTHEST_MOVE of a slot, so this is over twice that.
MOST_EMPTY_DAYS = 150


class Batch(NamedTuple):
    """A day's slots, or part of a day's, as masks from `start`."""

    start: int
    allowed: int  # by the calendar
    skipped: int


class Stretch(NamedTuple):
    """One slot that runs, or several in a row that the calendar excludes."""

    first: int
    last: int
    slots: int
    days: tuple[int, ...]  # the first skipped slot of each day; empty for a slot that runs


@dataclass(frozen=True)
class Slots:
    """Both ends of every range here are inclusive."""

    series: Series
    calendar: Calendar | None

    def batches(self, first: int, last: int) -> Iterator[Batch]:
        first, last, zone = max(first, 0), min(last, END_OF_TIME), self.series.zone
        if first > last:
            return
        # A day's mask can hold the first second of the next (see Day.real).
        when, final, empty = date_at(zone, first - 1), date_at(zone, last), 0
        while empty < MOST_EMPTY_DAYS and (due := self.series.next_date(when)) and due <= final:
            day, when = day_in(zone, due), due + ONE_DAY
            start, slots = max(day.start, first), self.series.real(day)
            if start > day.start:
                slots >>= start - day.start
            if not (slots := before(slots, last - start + 1)):
                empty += 1
                continue
            first, empty = start + slots.bit_length(), 0
            if self.calendar and (excluded := self.calendar.mask(start, first - start, zone)):
                skipped = slots & excluded
                yield Batch(start, slots ^ skipped, skipped)
            else:
                yield Batch(start, slots, 0)

    def count(self, first: int, last: int) -> int:
        total = size = previous = 0
        for batch in self.batches(first, last):
            if batch.allowed != previous:  # most days are like the one before
                previous, size = batch.allowed, batch.allowed.bit_count()
            total += size
        return total

    def skipped(self, first: int, last: int) -> Stretch | None:
        """All that the calendar excludes, whether or not others run between them."""
        days: list[int] = []
        end = count = 0
        for start, _, skipped in self.batches(first, last) if self.calendar else ():
            if skipped:
                days.append(start + earliest(skipped))
                end, count = start + skipped.bit_length() - 1, count + skipped.bit_count()
        return Stretch(days[0], end, count, tuple(days)) if days else None

    def latest(self, first: int, last: int, wanted: int) -> list[int]:
        found: list[int] = []
        width = DAY
        while last >= first and len(found) < wanted:
            start = max(first, last - width + 1)
            for batch in reversed(list(self.batches(start, last))):
                if len(found) < wanted and batch.allowed:
                    seconds = islice(backwards(batch.allowed), wanted - len(found))
                    found.extend(batch.start + second for second in seconds)
            last, width = start - 1, min(width * 4, LONGEST_STRETCH)
        return found[::-1]


@lru_cache(maxsize=4096)
def first_allowed(slots: Slots, first: int, last: int) -> int | None:
    give_up = END_OF_TIME
    for batch in islice(slots.batches(first, last), MOST_EXCLUDED_DAYS):
        if batch.allowed:
            return batch.start + earliest(batch.allowed)
        if batch.start > (give_up := min(give_up, batch.start + LONGEST_EXCLUSION)):
            break
    return None


@lru_cache(maxsize=4096)
def first_stretch(slots: Slots, first: int, last: int) -> Stretch | None:
    """The first slot if it runs, or else all that are skipped before one does."""
    days: list[int] = []
    end = count = 0
    for start, allowed, skipped in slots.batches(first, last):
        if days and start > days[0] + LONGEST_STRETCH:
            break
        next_allowed = earliest(allowed) if allowed else END_OF_TIME
        if passed := before(skipped, next_allowed):
            days.append(start + earliest(passed))
            end, count = start + passed.bit_length() - 1, count + passed.bit_count()
        if allowed and not days:
            return Stretch(start + next_allowed, start + next_allowed, 1, ())
        if allowed:
            break
    return Stretch(days[0], end, count, tuple(days)) if days else None
