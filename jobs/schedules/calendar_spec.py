"""A calendar as people write it: the days and times at which triggers must not run."""

import re
from datetime import date
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from jobs.exceptions import Problem
from jobs.schedules.cron.expression import parse_possible_cron
from jobs.schedules.cron.fields import Dialect
from jobs.schedules.instants import Zone, parse_instant
from jobs.schedules.public_holidays import parse_place
from jobs.schedules.windows import DailyWindow, Weekdays
from jobs.specs.strict import Strict, refuse

MAX_DATES = 10_000


def _date(value: object) -> date:
    text = str(value).strip()[:64]
    if re.match(r"[\d-]{10}[T ]\d", text):
        raise ValueError("write a date with no time, like 2027-12-24")
    try:
        day = date.fromisoformat(text)
    except ValueError as error:
        cause = "could have the day or the month first" if "/" in text else "is not a date"
        advice = "; write it like 2027-12-24" if "isoformat" in str(error) else f": {error}"
        raise ValueError(f"{text!r} {cause}{advice}") from None
    return parse_instant(day, "UTC").date()  # Which checks the year.


def _yearly(text: str) -> str:
    try:
        month, day = map(int, text.split("-"))
        return f"{date(2000, month, day):%m-%d}"  # a leap year
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a month and a day, like 12-25") from None


def _day_of_month(day: int) -> int:
    if not 1 <= abs(day) <= 31:
        raise ValueError("must be from 1 to 31, or from -1 (the last day) to -31")
    return day


class Exclusions(Strict):
    weekdays: Weekdays = Field(frozenset(), description="Days of the week, such as sat and sun.")
    dates: tuple[Annotated[date, BeforeValidator(_date)], ...] = Field(
        (), max_length=MAX_DATES, description="Single dates, such as 2027-12-24."
    )
    yearly: tuple[Annotated[str, AfterValidator(_yearly)], ...] = Field(
        (), description="A month and a day in every year, such as 12-25."
    )
    days_of_month: tuple[Annotated[int, AfterValidator(_day_of_month)], ...] = Field(
        (), description="Days of every month. -1 is the last."
    )
    between: DailyWindow | None = Field(
        None, description="A window in every day, such as 02:00-04:00. Its end is allowed."
    )
    cron: str | None = Field(None, description="Every time that this cron expression matches.")
    dialect: Dialect | None = Field(None, description="How to read the cron expression.")
    holidays: Annotated[str, BeforeValidator(parse_place)] | None = Field(
        None, description="The holidays of a country, region or market, such as US, DE-BY or NYSE."
    )

    @field_validator("dates", "yearly", "days_of_month", mode="before")
    @classmethod
    def _allow_one_alone(cls, value: object) -> object:
        return value if isinstance(value, list | tuple | set) else [value]

    @field_validator("dates", "yearly", "days_of_month")
    @classmethod
    def _put_in_order(cls, values: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(sorted(set(values)))

    @model_validator(mode="after")
    def _settle(self) -> Self:
        if len(self.weekdays) == 7:
            refuse(Problem(("weekdays",), "excludes the whole week, so nothing would run"))
        if self.cron is not None:
            try:
                object.__setattr__(self, "dialect", parse_possible_cron(self.cron, self.dialect)[1])
            except ValueError as error:
                refuse(Problem(("cron",), str(error)))
        elif self.dialect:
            refuse(Problem(("dialect",), "there is no cron expression to read"))
        return self


class CalendarSpec(Strict):
    name: str = Field(min_length=1, max_length=100, description="What triggers call it.")
    description: str = Field("", max_length=2000, description="What it is for.")
    base: str | None = Field(None, description="Another calendar, whose exclusions apply too.")
    timezone: Zone | None = Field(
        None, description="The zone of its days and times. By default, each trigger's own."
    )
    exclude: Exclusions = Field(default_factory=Exclusions, description="When nothing may run.")
