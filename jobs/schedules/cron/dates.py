"""The dates that a cron expression's day, month, weekday and year fields allow."""

import re
from calendar import FRIDAY, SATURDAY, monthrange
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import lru_cache
from typing import NamedTuple

from croniter import croniter

from jobs.schedules.cron import fields
from jobs.schedules.cron.fields import DAY_OF_MONTH, Dialect, number, numbers

LAST = -1


class MonthDay(NamedTuple):
    """15W is (15, True), L is (-1, False) and L-3W is (-4, True)."""

    day: int
    nearest_weekday: bool = False

    def within(self, first_weekday: int, length: int) -> int | None:
        """Its day in a month that starts on that weekday and has that many days."""
        day = self.day if self.day > 0 else length + 1 + self.day
        if not 1 <= day <= length:
            return None
        weekday = (first_weekday + day - 1) % 7
        if not self.nearest_weekday or weekday <= FRIDAY:
            return day
        if weekday == SATURDAY:
            return day - 1 if day > 1 else day + 2
        return day + 1 if day < length else day - 2


class WeekDay(NamedTuple):
    """Monday is 0. Every one in the month, or only the nth or the LAST."""

    weekday: int
    nth: int | None = None

    def within(self, first_weekday: int, length: int) -> range:
        days = range(1 + (self.weekday - first_weekday) % 7, length + 1, 7)
        if self.nth is None:
            return days
        return days[-1:] if self.nth == LAST else days[self.nth - 1 : self.nth]


@dataclass(frozen=True)
class Dates:
    month_days: frozenset[MonthDay]
    week_days: frozenset[WeekDay]
    either: bool  # a date needs only one of the two day fields
    months: frozenset[int]
    years: frozenset[int] | None

    def __contains__(self, when: date) -> bool:
        return (
            when.month in self.months
            and (self.years is None or when.year in self.years)
            and when.day in _days(self, *monthrange(when.year, when.month))
        )

    def exist(self) -> bool:
        return _first_from(self, date(fields.YEAR.low, 1, 1)) is not None

    def first_from(self, start: date) -> date | None:
        return start if start in self else _first_from(self, start)


@lru_cache(maxsize=2048)
def _days(dates: Dates, first_weekday: int, length: int) -> frozenset[int]:
    by_number = {day for item in dates.month_days if (day := item.within(first_weekday, length))}
    by_weekday = {day for item in dates.week_days for day in item.within(first_weekday, length)}
    return frozenset(by_number | by_weekday if dates.either else by_number & by_weekday)


@lru_cache(maxsize=1024)
def _numeric_lists(dates: Dates) -> str | None:
    """A plain expression, by which croniter can step from one likely date to the next.

    It lists each day number, month and weekday that some allowed date has. With L, W, # or
    `either` that matches some dates too many, so the caller checks each one.
    """
    days, months, weekdays = set[int](), set[int](), set[int]()
    for length, of_length in _MONTHS_BY_LENGTH.items():
        for first_weekday in range(7) if of_length & dates.months else ():
            if found := _days(dates, first_weekday, length):
                days |= found
                months |= of_length & dates.months
                weekdays.update((first_weekday + day) % 7 for day in found)  # Sunday is 0
    lists = [
        "*" if len(values) == size else ",".join(map(str, sorted(values)))
        for values, size in ((days, 31), (months, 12), (weekdays, 7))
    ]
    return f"0 0 {' '.join(lists)}" if days else None


_MONTHS_BY_LENGTH = {28: {2}, 29: {2}, 30: {4, 6, 9, 11}, 31: {1, 3, 5, 7, 8, 10, 12}}


@lru_cache(maxsize=4096)
def _first_from(dates: Dates, start: date) -> date | None:
    if not (lists := _numeric_lists(dates)):
        return None
    stepper = croniter(lists, day_or=False)
    while start not in dates:
        if dates.years is None or start.year in dates.years:
            start = stepper.get_next(datetime, datetime.combine(start, time())).date()
        elif later := [year for year in dates.years if year > start.year]:
            start = date(min(later), 1, 1)
        else:
            return None
    return start


@lru_cache(maxsize=1024)
def parse_dates(day: str, month: str, weekday: str, year: str, dialect: Dialect) -> Dates:
    if dialect == "quartz" and (day == "?") == (weekday == "?"):
        raise ValueError("exactly one of the day-of-month and weekday fields must be ?")
    if dialect != "unix":
        day, weekday = ("*" if text == "?" else text for text in (day, weekday))
    for text, field in ((day, DAY_OF_MONTH), (weekday, fields.WEEKDAY)):
        if dialect == "quartz" and "," in text and re.search(r"L|[0-9]W|#", text):
            raise field.error("Quartz can't have L, W or # in a list; use one trigger for each")
    return Dates(
        frozenset(found for item in day.split(",") for found in _month_days(item, dialect)),
        frozenset(found for item in weekday.split(",") for found in _week_days(item, dialect)),
        either=dialect == "unix" and "*" not in (day[0], weekday[0]),
        months=numbers(month, fields.MONTH, dialect),
        years=None if year == "*" else numbers(year, fields.YEAR, dialect),
    )


def _month_days(item: str, dialect: Dialect) -> list[MonthDay]:
    if not (match := re.fullmatch(r"L(?:-([0-9]+))?(W?)|([0-9]+)W", item)):
        return [MonthDay(day) for day in numbers(item, DAY_OF_MONTH, dialect)]
    offset, nearest, day = match.groups()
    if (dialect == "unix" and (offset or day)) or (dialect == "spring" and offset and nearest):
        raise DAY_OF_MONTH.error(f"{item} is not {dialect} cron; the quartz dialect has it")
    if day:
        return [MonthDay(number(day, DAY_OF_MONTH, dialect), nearest_weekday=True)]
    if int(offset or 0) > 30:
        raise DAY_OF_MONTH.error("L can go back at most 30 days")
    return [MonthDay(LAST - int(offset or 0), bool(nearest))]


def _week_days(item: str, dialect: Dialect) -> list[WeekDay]:
    field, monday = (fields.QUARTZ_WEEKDAY, 2) if dialect == "quartz" else (fields.WEEKDAY, 1)
    if (item, dialect) == ("L", "quartz"):
        return [WeekDay(SATURDAY)]  # the last day of Quartz's week
    if not (match := re.fullmatch(r"(\w+)(?:L|#([0-9]+))", item)):
        return [WeekDay((n - monday) % 7) for n in numbers(item, field, dialect)]
    word, nth = match.groups()
    if nth and not 1 <= int(nth) <= 5:
        raise field.error("the number after # must be from 1 to 5")
    return [WeekDay((number(word, field, dialect) - monday) % 7, int(nth or LAST))]
