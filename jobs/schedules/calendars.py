"""Which instants and days a calendar excludes, together with the calendars that it builds on."""

from calendar import monthrange
from collections.abc import Iterable
from dataclasses import replace
from datetime import date, datetime

from jobs.schedules.calendar_spec import CalendarSpec
from jobs.schedules.cron.expression import parse_cron
from jobs.schedules.days import ONE_DAY, REAL_TIME, date_at, day_in
from jobs.schedules.instants import second_of_day, zone_named
from jobs.schedules.masks import DAY, WHOLE_DAY, before, shifted, span
from jobs.schedules.public_holidays import missing_holidays, public_holidays
from jobs.schedules.words import MONTHS, WEEKDAYS, listed, ordinal

CAUSES_NAMED = 4


def _reason(calendar: str, causes: list[str]) -> str:
    named = [*causes[:CAUSES_NAMED], "more"] if len(causes) > CAUSES_NAMED else causes
    return f"calendar {calendar} excludes {listed(named)}"


class _Rules:
    """One calendar's own exclusions, in wall time."""

    def __init__(self, spec: CalendarSpec) -> None:
        self.name, self.zone, self.exclude = spec.name, spec.timezone, spec.exclude
        self.dates = frozenset(spec.exclude.dates)
        self.window = self.cron_times = 0
        if window := spec.exclude.between:
            self.window = before(span(window.opens, window.closes), DAY)
            self.window |= span(0, window.closes - DAY)
        if spec.exclude.cron:
            cron, dialect = parse_cron(spec.exclude.cron, spec.exclude.dialect)
            if dialect == "unix":  # it has no seconds field, so it names whole minutes
                cron = replace(cron, seconds=frozenset(range(60)))
            self.cron_dates, self.cron_times = cron.dates, cron.times()
        self.cron_covers_whole_days = self.cron_times == WHOLE_DAY

    def excluded_day(self, when: date) -> str | None:
        exclude = self.exclude
        if exclude.holidays and (name := public_holidays(exclude.holidays, when.year).get(when)):
            return name
        if when.weekday() in exclude.weekdays:
            return WEEKDAYS[when.weekday()]
        if when in self.dates:
            return f"{when.day} {MONTHS[when.month - 1]} {when.year}"
        if exclude.yearly and when.isoformat()[5:] in exclude.yearly:
            return f"{when.day} {MONTHS[when.month - 1]}"
        if days := exclude.days_of_month:
            from_end = when.day - monthrange(when.year, when.month)[1] - 1
            if when.day in days or from_end in days:
                return f"the {ordinal(when.day)} of the month"
        if self.cron_covers_whole_days and when in self.cron_dates:
            return exclude.cron
        return None

    def excluded_time(self, wall: datetime) -> str | None:
        if self.window >> second_of_day(wall) & 1:
            return str(self.exclude.between)
        if self.cron_times >> second_of_day(wall) & 1 and wall.date() in self.cron_dates:
            return self.exclude.cron
        return None

    def wall(self, when: date, *, only_days: bool) -> int:
        """The excluded times of that date. `only_days` ignores rules for a part of a day."""
        if self.excluded_day(when):
            return WHOLE_DAY
        if only_days:
            return 0
        if self.cron_times and when in self.cron_dates:
            return self.window | self.cron_times
        return self.window


class Calendar:
    """Made from a calendar's spec, followed by those of its bases.

    It is a key of caches, and compares by its definition, so an edit never finds old answers.
    """

    def __init__(self, specs: Iterable[CalendarSpec]) -> None:
        self.specs = tuple(specs)
        self._identity = "".join(spec.model_dump_json() for spec in self.specs)
        self._chain = [_Rules(spec) for spec in self.specs]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Calendar) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def why_all_excluded(self, instants: Iterable[datetime], zone_name: str) -> str | None:
        """One reason for a stretch: "calendar bank excludes Saturday and Sunday"."""
        causes: dict[str, dict[str, None]] = {}
        for instant in instants:
            for rules in self._chain:
                wall = instant.astimezone(zone_named(rules.zone or zone_name))
                if what := rules.excluded_day(wall.date()) or rules.excluded_time(wall):
                    causes.setdefault(rules.name, {})[what] = None
                    break
        return "; ".join(_reason(name, [*whats]) for name, whats in causes.items()) or None

    def why_day_excluded(self, when: date) -> str | None:
        """Only a rule that excludes the whole day counts."""
        for rules in self._chain:
            if what := rules.excluded_day(when):
                return _reason(rules.name, [what])
        return None

    def warnings(self, year: int) -> list[str]:
        places = (spec.exclude.holidays for spec in self.specs)
        return missing_holidays(filter(None, places), [year])

    def mask(self, start: int, length: int, zone_name: str, *, only_days: bool = False) -> int:
        """The excluded seconds among the `length` from `start`."""
        excluded = 0
        for rules in self._chain:
            zone = rules.zone or zone_name
            day = day_in(zone, date_at(zone, start))
            while day.start < start + length:
                if wall := rules.wall(day.date, only_days=only_days):
                    part = shifted(day.real(wall, REAL_TIME), day.start - start)
                    excluded = excluded | part if excluded else part
                day = day_in(zone, day.date + ONE_DAY)
        return before(excluded, length)
