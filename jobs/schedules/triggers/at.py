"""Once, at one instant."""

from datetime import datetime, timedelta
from typing import Self

from pydantic import Field, model_validator

from jobs.exceptions import Problem
from jobs.schedules.days import END_OF_TIME, ONCE
from jobs.schedules.instants import instant_in_words
from jobs.schedules.intervals import FixedGrid
from jobs.schedules.series import Series
from jobs.schedules.triggers.base import ClockTrigger, Instant
from jobs.specs.strict import refuse


class AtTrigger(ClockTrigger):
    kind = "at"

    at: Instant = Field(description="The date and time, such as 2027-03-01 09:00.")

    @model_validator(mode="after")
    def _refuse_a_time_out_of_bounds(self) -> Self:
        if not (self.starts_at or self.at) <= self.at <= (self.ends_at or self.at):
            refuse(Problem(("at",), "is not between starts_at and ends_at, so it would never run"))
        return self

    def series(self, anchor: datetime) -> Series:
        second = int(self.at.replace(microsecond=0).timestamp())
        # With so long a step, the second slot never comes.
        return FixedGrid(self.timezone, ONCE, second, step=2 * END_OF_TIME)

    def fraction(self, anchor: datetime) -> timedelta:
        return timedelta(microseconds=self.at.microsecond)

    def _when(self) -> str:
        return f"once, on {instant_in_words(self.at, self.timezone)}"
