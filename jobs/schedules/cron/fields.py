"""The numbers that one field of a cron expression stands for."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from jobs.exceptions import suggestion
from jobs.schedules.words import MONTHS

Dialect = Literal["unix", "spring", "quartz"]


class Field(NamedTuple):
    name: str
    low: int
    high: int
    names: tuple[str, ...] = ()  # for the numbers from 1

    def error(self, cause: str) -> ValueError:
        return ValueError(f"in the {self.name} field, {cause}")


SECOND = Field("second", 0, 59)
MINUTE = Field("minute", 0, 59)
HOUR = Field("hour", 0, 23)
DAY_OF_MONTH = Field("day-of-month", 1, 31)
MONTH = Field("month", 1, 12, tuple(name[:3].upper() for name in MONTHS))
YEAR = Field("year", 1970, 2199)
WEEKDAY = Field("weekday", 0, 7, ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"))
QUARTZ_WEEKDAY = Field("weekday", 1, 7, ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"))

_ITEM = re.compile(r"(?:\*|(\w+)(?:-(\w+))?)(?:/([0-9]+))?", re.ASCII)


@lru_cache(maxsize=2048)
def numbers(text: str, field: Field, dialect: Dialect) -> frozenset[int]:
    return frozenset(n for item in text.split(",") for n in _item(item, field, dialect))


def number(word: str, field: Field, dialect: Dialect) -> int:
    if word in field.names:
        return 0 if (word, dialect) == ("SUN", "unix") else field.names.index(word) + 1
    if not word.isdecimal():
        kind = "a number or a three-letter name" if field.names else "a number"
        raise field.error(f"{word!r} is not {kind}{suggestion(word[:3], field.names)}")
    if not field.low <= int(word) <= field.high:
        raise field.error(f"{word} is not from {field.low} to {field.high}")
    return int(word)


def _item(item: str, field: Field, dialect: Dialect) -> list[int]:
    if "?" in item:
        where = "is not unix cron; write *" if dialect == "unix" else "stands alone in a day field"
        raise field.error(f"? {where}")
    if dialect == "quartz" and item.startswith("/"):
        item = f"*{item}"
    if not (match := _ITEM.fullmatch(item)):
        raise field.error(f"{item!r} is not a value, a range (1-5) or a step (*/5)")
    start, end, step = match.groups()
    spring_week = dialect == "spring" and field is WEEKDAY

    if start is None:
        first, last = 1 if spring_week else field.low, field.high
    else:
        first = number(start, field, dialect)
        last = number(end, field, dialect) if end else field.high if step else first
    if spring_week and end and first == 7:
        first = 0
    if dialect == "unix" and field is WEEKDAY and first > last == 0:
        last = 7  # Sunday is both 0 and 7, so sat-sun runs forwards, as in cronie.

    size = field.high - field.low + 1
    if first > last:
        if dialect != "quartz" or field is YEAR:
            raise field.error(f"{item} runs backwards; write it as two ranges, or lowest first")
        last += size
    if step:
        _check_step(item, int(step), field, dialect)
    return [(n - field.low) % size + field.low for n in range(first, last + 1, int(step or 1))]


def _check_step(item: str, step: int, field: Field, dialect: Dialect) -> None:
    if step == 0:
        raise field.error("a step can't be 0")
    if dialect == "quartz" and step > field.high:
        raise field.error(f"a step can't be over {field.high}")
    if dialect == "quartz" and item[0].isalpha():
        raise field.error(f"Quartz ignores the step in {item}; write numbers in place of names")
