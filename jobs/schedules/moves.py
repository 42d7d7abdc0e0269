"""Moves the slots of excluded days to the same wall time on the nearest allowed day."""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache

from jobs.schedules.calendars import Calendar
from jobs.schedules.days import Day, Dst, day_in
from jobs.schedules.masks import WHOLE_DAY, without
from jobs.schedules.series import Series

# In days: enough to cross a shutdown of two months. A slot with no allowed day this near stays
# where it is, and is skipped.
FURTHEST_MOVE = 62


@dataclass(frozen=True)
class Moved(Series):
    """Each time of day moves by itself, and not each date as a whole.

    A calendar may have another zone than the trigger. One of its excluded days then covers the end
    of one of the trigger's days and the start of the next.
    """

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
        """The times of this date that are excluded, and are allowed on some day within reach."""
        excluded = unplaced = _excluded(self.calendar, self.zone, when)
        for distance in range(1, FURTHEST_MOVE + 1):
            if not unplaced:
                break
            ahead = _excluded(self.calendar, self.zone, when + timedelta(distance * self.direction))
            if ahead is not WHOLE_DAY:
                unplaced &= ahead
        return excluded ^ unplaced

    def _arriving(self, when: date) -> int:
        """The slots of other dates for which this is the nearest allowed day."""
        # `movable` has the times that are allowed here, and excluded on each day looked at so far.
        arriving, movable = 0, without(WHOLE_DAY, _excluded(self.calendar, self.zone, when))
        for distance in range(1, FURTHEST_MOVE + 1):
            origin = when - timedelta(distance * self.direction)
            if not (movable := movable & _excluded(self.calendar, self.zone, origin)):
                break
            arriving |= movable & self.source.wall(day_in(self.zone, origin))
        return arriving


@lru_cache(maxsize=1024)
def _excluded(calendar: Calendar, zone: str, when: date) -> int:
    """The wall times of this date that lie in an excluded day."""
    day = day_in(zone, when)
    real = calendar.mask(day.start, day.length + (day.jump > 0), zone, only_days=True)
    excluded = day.wall(real, fill_gap=True)
    return WHOLE_DAY if excluded == WHOLE_DAY else excluded  # shared, so that the cache stays small
