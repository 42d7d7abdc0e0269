"""A day in a time zone: the one place where wall time becomes real time."""

from bisect import bisect_left
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple

from jobs.schedules.instants import LAST_YEAR, zone_named
from jobs.schedules.masks import DAY, before, shifted, span, without

ONE_DAY = timedelta(days=1)
END_OF_TIME = (date(LAST_YEAR + 1, 1, 1) - date(1970, 1, 1)).days * DAY

Gap = Literal["run", "skip"]
Repeat = Literal["first", "second", "both"]


class Dst(NamedTuple):
    """What becomes of a wall time that the clocks jump over, and of one that they repeat."""

    gap: Gap
    repeat: Repeat


REAL_TIME = Dst("skip", "both")  # Whenever the clock shows the time, and only then.
ONCE = Dst("run", "first")  # Once that day, whatever the clocks do.


class Day(NamedTuple):
    """Converts between the two kinds of mask, which differ only on a day when the clocks change.

    In a wall mask, bit n is the time of day that a clock shows as n seconds past 00:00. In a real
    mask, it is the instant n seconds after `start`.
    """

    date: date
    start: int  # seconds since the epoch
    length: int  # seconds
    change: int  # seconds after the start at which the clocks change, if they do

    @property
    def jump(self) -> int:
        """How far the clocks go forward: negative when they go back."""
        return DAY - self.length

    def real(self, wall: int, dst: Dst) -> int:
        """The instants of these times of day.

        A time that the clocks jump over may run as the gap ends. Where that is at midnight, as in
        Nuuk, the result has a bit just past the day's length.
        """
        if not (jump := self.jump):
            return wall
        stop, resume = self.change, self.change + jump
        gap_run = dst.gap == "run" and bool(wall & span(stop, resume))
        if jump < 0 and dst.repeat != "both":
            stop = resume = self.change if dst.repeat == "first" else resume
        later = shifted(wall & span(resume, DAY), -jump)
        return before(wall, stop) | gap_run << self.change | later

    def wall(self, real: int, *, fill_gap: bool = False) -> int:
        """The times of day of these instants.

        With `fill_gap`, the instant at which a gap ends also sets every time that was jumped over.
        """
        if self.jump:
            earlier = before(real, self.change)
            if fill_gap and real >> self.change & 1:
                earlier |= span(self.change, self.change + self.jump)
            real = earlier | shifted(without(real, span(0, self.change)), self.jump)
        return before(real, DAY)


@lru_cache(maxsize=8192)
def day_in(zone_name: str, when: date) -> Day:
    zone = zone_named(zone_name)
    midnight = datetime.combine(when, time(), zone)
    start = int(midnight.timestamp())
    length = int((midnight + ONE_DAY).timestamp()) - start

    def has_changed(second: int) -> bool:
        return datetime.fromtimestamp(start + second, zone).utcoffset() != midnight.utcoffset()

    change = 0 if length == DAY else bisect_left(range(length), True, key=has_changed)
    return Day(when, start, length, change)


def date_at(zone_name: str, second: int) -> date:
    return datetime.fromtimestamp(second, zone_named(zone_name)).date()
