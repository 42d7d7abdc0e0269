"""A trigger's own slots, a day at a time, before any calendar or bound."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import date
from typing import Self

from jobs.schedules.days import Day, Dst


@dataclass(frozen=True)
class Series(ABC):
    """Equal by value, so that triggers with the same schedule share cached answers."""

    zone: str
    dst: Dst

    @abstractmethod
    def next_date(self, start: date) -> date | None:
        """The first date from `start` on that may have a slot."""

    @abstractmethod
    def wall(self, day: Day) -> int:
        """The day's slots as times on the clock."""

    def extended_backwards(self) -> Self:
        """With the slots that it would have had before its first."""
        return self

    @property
    def depends_on_zone(self) -> bool:
        return True

    def real(self, day: Day) -> int:
        """The day's slots as seconds since it began."""
        return day.real(self.wall(day), self.dst)
