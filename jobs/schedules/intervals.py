"""The three ways to repeat at an interval."""

from calendar import monthrange
from dataclasses import dataclass, replace
from datetime import date
from typing import Self

from jobs.schedules.days import END_OF_TIME, Day, date_at, day_in
from jobs.schedules.durations import Interval
from jobs.schedules.masks import DAY, before, grid
from jobs.schedules.series import Series
from jobs.schedules.windows import Window

ALL_WEEK = frozenset(range(7))


@dataclass(frozen=True)
class FixedGrid(Series):
    """Every `step` real seconds from `first`, whatever the clocks do."""

    first: int
    step: int
    weekdays: frozenset[int] = ALL_WEEK

    def extended_backwards(self) -> Self:
        return replace(self, first=self.first % self.step)

    @property
    def depends_on_zone(self) -> bool:
        return self.weekdays != ALL_WEEK

    def _first_from(self, second: int) -> int:
        return max(self.first, second + (self.first - second) % self.step)

    def next_date(self, start: date) -> date | None:
        second = self._first_from(day_in(self.zone, start).start)
        return max(start, date_at(self.zone, second)) if second < END_OF_TIME else None

    def real(self, day: Day) -> int:
        if day.date.weekday() not in self.weekdays:
            return 0
        return grid(self._first_from(day.start) - day.start, day.length, self.step)

    def wall(self, day: Day) -> int:
        return day.wall(self.real(day))


@dataclass(frozen=True)
class WindowGrid(Series):
    """Starts afresh each time the window opens. A night belongs to the weekday it starts on."""

    window: Window
    step: int
    weekdays: frozenset[int]

    def next_date(self, start: date) -> date:
        return start

    def wall(self, day: Day) -> int:
        opens, closes = self.window.opens, self.window.closes
        slots = grid(opens, min(closes + 1, opens + DAY), self.step)
        today = before(slots, DAY) if day.date.weekday() in self.weekdays else 0
        return today | (slots >> DAY if (day.date.weekday() - 1) % 7 in self.weekdays else 0)


@dataclass(frozen=True)
class CalendarGrid(Series):
    """One time of day, every so many days or months.

    Each date is counted from `origin` and not from the date before it, so that 31 January is
    followed by 28 February and then by 31 March.
    """

    origin: date
    second: int
    interval: Interval
    first_index: int  # 0 if `origin` itself is due, 1 if the first slot is an interval later
    weekdays: frozenset[int]

    def extended_backwards(self) -> Self:
        return replace(self, first_index=-self.origin.toordinal())

    def _date_of(self, number: int) -> date:
        """The date that many intervals after the origin."""
        if self.interval.days:
            return date.fromordinal(self.origin.toordinal() + number * self.interval.days)
        year, month = divmod(_month_number(self.origin) + number * self.interval.months, 12)
        return date(year, month + 1, min(self.origin.day, monthrange(year, month + 1)[1]))

    def next_date(self, start: date) -> date:
        if self.interval.days:
            index = (start - self.origin).days // self.interval.days
        else:
            index = (_month_number(start) - _month_number(self.origin)) // self.interval.months
        index = max(index, self.first_index)
        return found if (found := self._date_of(index)) >= start else self._date_of(index + 1)

    def wall(self, day: Day) -> int:
        due = day.date.weekday() in self.weekdays and self.next_date(day.date) == day.date
        return due << self.second


def _month_number(when: date) -> int:
    return when.year * 12 + when.month - 1
