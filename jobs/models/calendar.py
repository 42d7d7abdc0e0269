"""Named sets of days and times on which triggers don't fire."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from django.db import models

from jobs import schedules
from jobs.exceptions import Unreadable
from jobs.models.stored import HasSpec, read_stored
from jobs.schedules import (
    CalendarSpec,
)

Calendars = Mapping[str, schedules.Calendar]


class Calendar(HasSpec, models.Model):
    name = models.TextField(unique=True)
    definition = models.JSONField()

    class Meta:
        ordering = ("name",)

    def __str__(self) -> str:
        return self.name

    @cached_property
    def spec(self) -> CalendarSpec:
        return read_stored(CalendarSpec.model_validate, self.definition, f"the calendar {self}")

    @classmethod
    def load_all(cls) -> Calendars:
        return _Calendars(cls.objects.all())


class _Calendars(Calendars):
    """Each is read when it is first asked for, so one that can't be fails only those who ask."""

    def __init__(self, rows: Iterable[Calendar]) -> None:
        self._rows = {row.name: row for row in rows}
        self._built: dict[str, schedules.Calendar] = {}

    def __getitem__(self, name: str) -> schedules.Calendar:
        if name not in self._built:
            chain = {name: (spec := self._rows[name].spec)}
            while base := spec.base:
                if base in chain or base not in self._rows:
                    raise Unreadable(f"the calendar {name} can't build on {base}")
                chain[base] = spec = self._rows[base].spec
            self._built[name] = schedules.Calendar(tuple(chain.values()))
        return self._built[name]

    def __contains__(self, name: object) -> bool:
        return name in self._rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)
