"""At a steady interval, however long the runs take."""

from datetime import datetime, timedelta
from typing import Self

from pydantic import Field, model_validator

from jobs.exceptions import Problem
from jobs.schedules.days import ONCE, REAL_TIME
from jobs.schedules.durations import WrittenInterval
from jobs.schedules.instants import second_of_day, zone_named
from jobs.schedules.intervals import ALL_WEEK, CalendarGrid, FixedGrid, WindowGrid
from jobs.schedules.masks import DAY
from jobs.schedules.series import Series
from jobs.schedules.triggers.base import WallClockTrigger
from jobs.schedules.windows import DailyWindow, Weekdays
from jobs.schedules.words import listed, weekday_names
from jobs.specs.strict import refuse

HOUR = 3600


class EveryTrigger(WallClockTrigger):
    kind = "every"

    every: WrittenInterval = Field(
        description="Such as 40s or 2h. Days, weeks, months and years keep the time of day."
    )
    between: DailyWindow | None = Field(
        None, description="A daily window, such as 09:00-17:00. It starts afresh each day."
    )
    weekdays: Weekdays = Field(frozenset(), description="Only on these days. By default, all.")

    @model_validator(mode="after")
    def _refuse_what_does_not_apply(self) -> Self:
        every = self.every
        if self.between and not 0 < every.seconds < DAY:
            refuse(Problem(("between",), "needs an interval under 24h"))
        if self.weekdays and (every.months or every.days > 1 or every.seconds > DAY):
            cause = "needs an interval of a day or less; a longer one takes its day from starts_at"
            refuse(Problem(("weekdays",), cause))
        if every.seconds and not self.between and (self.dst_gap or self.dst_repeat):
            place = "dst_gap" if self.dst_gap else "dst_repeat"
            refuse(Problem((place,), f"every {every} is real time, which no clock change alters"))
        return self

    def series(self, anchor: datetime) -> Series:
        zone, step, weekdays = self.timezone, self.every.seconds, self.weekdays or ALL_WEEK
        if self.between:
            dst = self._dst(REAL_TIME if step <= HOUR else ONCE)
            return WindowGrid(zone, dst, self.between, step, weekdays)
        origin, first_index = self.starts_at or anchor, 0 if self.starts_at else 1
        if step:
            first = int(origin.replace(microsecond=0).timestamp()) + first_index * step
            return FixedGrid(zone, ONCE, first, step, weekdays)
        wall = origin.astimezone(zone_named(zone))
        dst, second = self._dst(ONCE), second_of_day(wall)
        return CalendarGrid(zone, dst, wall.date(), second, self.every, first_index, weekdays)

    def fraction(self, anchor: datetime) -> timedelta:
        return timedelta(microseconds=0 if self.between else (self.starts_at or anchor).microsecond)

    def _when(self) -> str:
        words = f"every {self.every.in_words()}"
        if self.between:
            words += f" from {str(self.between).replace('-', ' to ')}"
        return f"{words} on {listed(weekday_names(self.weekdays))}" if self.weekdays else words

    def _names_a_time(self) -> bool:
        limits = (self.between, self.weekdays, self.calendar, self.starts_at, self.ends_at)
        return any(limits) or not self.every.seconds
