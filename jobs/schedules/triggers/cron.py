"""At the times that a cron expression matches."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from jobs.exceptions import Problem
from jobs.schedules.cron.expression import Cron, parse_cron, parse_possible_cron
from jobs.schedules.cron.fields import Dialect
from jobs.schedules.days import ONCE, REAL_TIME, Day, Dst
from jobs.schedules.series import Series
from jobs.schedules.triggers.base import WallClockTrigger
from jobs.specs.strict import refuse


@dataclass(frozen=True)
class CronSeries(Series):
    cron: Cron

    def next_date(self, start: date) -> date | None:
        return self.cron.dates.first_from(start)

    def wall(self, day: Day) -> int:
        return self.cron.times() if day.date in self.cron.dates else 0


def usual_dst(cron: Cron) -> Dst:
    return REAL_TIME if cron.follows_real_time else ONCE


class CronTrigger(WallClockTrigger):
    kind = "cron"

    cron: Annotated[str, AfterValidator(lambda text: " ".join(text.split()))] = Field(
        description="A Unix, Spring or Quartz cron expression, such as 0 9 * * mon-fri."
    )
    dialect: Dialect | None = Field(
        None, description="How to read it. Needed only where the dialects disagree."
    )

    @model_validator(mode="after")
    def _settle_the_dialect(self) -> Self:
        try:
            object.__setattr__(self, "dialect", parse_possible_cron(self.cron, self.dialect)[1])
        except ValueError as error:
            refuse(Problem(("cron",), str(error)))
        return self

    def series(self, anchor: datetime) -> Series:
        cron, _ = parse_cron(self.cron, self.dialect)
        return CronSeries(self.timezone, self._dst(usual_dst(cron)), cron)

    def _when(self) -> str:
        return parse_cron(self.cron, self.dialect)[0].in_words()
