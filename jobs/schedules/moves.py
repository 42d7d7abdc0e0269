"""Moves the slots of excluded days to the same wall time on the nearest allowed day."""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache

from jobs.schedules.calendars import Calendar
from jobs.schedules.days import Day, Dst, day_in
from jobs.schedules.masks import WHOLE_DAY, without
from jobs.schedules.series import Series

FURTHEST_MOVE = 62  # days: past a summer's shutdown. A slot that finds none stays, to be skipped


@dataclass(frozen=True)
class Moved(Series):
    """Works on masks, not dates: a calendar in another zone closes part of a trigger's day."""

    source: Series
    calendar: Calendar
    direction: int  # 1 for the next allowed day, -1 for the previous

    def next_date(self, start: date) -> date | None:
        reach = timedelta(days=FURTHEST_MOVE)
        due = self.source.next_date(start - reach if self.direction > 0 else start)
        return due and max(start, due if self.direction > 0 else due - reach)

    def wall(self, day: Day) -> int:
        return day.wall(self.real(day))

    def real(self, day: Day) -> int:
        if own := self.source.real(day):
            own = without(own, day.real(self._leaving(day.date), Dst("run", "both")))
        return own | day.real(self._arriving(day.date), self.dst)

    def _leaving(self, when: date) -> int:
        closed = stranded = _closed(self.calendar, self.zone, when)
        for distance in range(1, FURTHEST_MOVE + 1):
            if not stranded:
                break
            ahead = _closed(self.calendar, self.zone, when + timedelta(distance * self.direction))
            if ahead is not WHOLE_DAY:
                stranded &= ahead
        return closed ^ stranded

    def _arriving(self, when: date) -> int:
        arriving, way_here = 0, without(WHOLE_DAY, _closed(self.calendar, self.zone, when))
        for distance in range(1, FURTHEST_MOVE + 1):
            origin = when - timedelta(distance * self.direction)
            if not (way_here := way_here & _closed(self.calendar, self.zone, origin)):
                break
            arriving |= way_here & self.source.wall(day_in(self.zone, origin))
        return arriving


@lru_cache(maxsize=1024)
def _closed(calendar: Calendar, zone: str, when: date) -> int:
    """The wall times of this date that lie in an excluded day."""
    day = day_in(zone, when)
    real = calendar.mask(day.start, day.length + (day.jump > 0), zone, only_days=True)
    closed = day.wall(real, fill_gap=True)
    return WHOLE_DAY if closed == WHOLE_DAY else closed  # shared, so that the cache stays small
