"""Lengths of time as people type them: 90s, 1h30m, 5 minutes, PT5M."""

import re
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator, PlainSerializer, PlainValidator, WithJsonSchema

from jobs.exceptions import suggestion
from jobs.schedules.words import counted

MILLISECONDS = {
    "week": 604_800_000,
    "day": 86_400_000,
    "hour": 3_600_000,
    "minute": 60_000,
    "second": 1000,
    "millisecond": 1,
}
SPELLINGS = {
    "year": ("y", "yr", "yrs"),
    "month": ("mo", "mos"),
    "week": ("w", "wk", "wks"),
    "day": ("d",),
    "hour": ("h", "hr", "hrs"),
    "minute": ("m", "min", "mins"),
    "second": ("s", "sec", "secs"),
    "millisecond": ("ms", "msec", "millis"),
}
UNITS = {word: unit for unit, short in SPELLINGS.items() for word in (*short, unit, f"{unit}s")}
MAX_YEARS = 100  # keeps every sum with an instant inside what datetime can hold
LONGEST = timedelta(days=366 * MAX_YEARS)
EXAMPLES = "write it like 90s, 1h30m, 5 minutes or PT5M"

_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,9})?"
_PART = re.compile(rf"({_NUMBER}) *([A-Za-z]+)(?:,? and |,? *)")
_ISO = re.compile(
    "P(?:(?P<year>#)Y)?(?:(?P<month>#)M)?(?:(?P<week>#)W)?(?:(?P<day>#)D)?"
    "(?:T(?:(?P<hour>#)H)?(?:(?P<minute>#)M)?(?:(?P<second>#)S)?)?".replace("#", _NUMBER),
    re.IGNORECASE,
)


def _amounts(text: str) -> dict[str, Decimal]:
    """How many of each unit the text names."""
    text = text.strip()
    if len(text) > 100:
        raise ValueError(f"is too long for a duration; {EXAMPLES}")
    if (iso := _ISO.fullmatch(text)) and any(iso.groups()):
        return {unit: Decimal(number) for unit, number in iso.groupdict().items() if number}
    if text.startswith("-"):
        raise ValueError("a duration can't be negative")
    if re.fullmatch(_NUMBER, text):
        if Decimal(text):
            raise ValueError(f"{text} has no unit; write {text}s for seconds, {text}m for minutes")
        return {}
    if not text or _PART.sub("", text):
        raise ValueError(f"{text!r} is not a duration; {EXAMPLES}")
    amounts = {}
    for number, word in _PART.findall(text):
        if (unit := _unit(word)) in amounts:
            raise ValueError(f"{text!r} gives {unit}s twice")
        amounts[unit] = Decimal(number)
    return amounts


def _unit(word: str) -> str:
    if word == "M":
        raise ValueError("M could be minutes or months; write m or months")
    if word.lower() not in UNITS:
        raise ValueError(f"{word!r} is not a unit of time{suggestion(word.lower(), UNITS)}")
    return UNITS[word.lower()]


@lru_cache(maxsize=1024)
def parse_duration(text: str) -> timedelta:
    amounts = _amounts(text)
    if amounts.keys() - MILLISECONDS.keys():
        raise ValueError("months and years have no fixed length; write it in days")
    total = sum(amount * MILLISECONDS[unit] for unit, amount in amounts.items())
    if total > LONGEST.total_seconds() * 1000:
        raise ValueError(f"must be at most {MAX_YEARS} years")
    if total % 1:
        raise ValueError("must be a whole number of milliseconds")
    return timedelta(milliseconds=int(total))


def _split(duration: timedelta, largest: str) -> list[tuple[int, str]]:
    rest, parts = duration // timedelta(milliseconds=1), []
    for unit, size in MILLISECONDS.items():
        if size <= MILLISECONDS[largest] and rest >= size:
            amount, rest = divmod(rest, size)
            parts.append((amount, unit))
    return parts or [(0, "second")]


def spell_duration(duration: timedelta, *, largest: str = "day") -> str:
    """The shortest spelling: 1h, 90s, 1h1s."""
    spellings = (
        "".join(f"{amount}{SPELLINGS[unit][0]}" for amount, unit in _split(duration, top))
        for top, size in MILLISECONDS.items()
        if size <= MILLISECONDS[largest]
    )
    return min(spellings, key=len)


def duration_in_words(duration: timedelta, largest: str = "day") -> str:
    return " ".join(counted(amount, unit) for amount, unit in _split(duration, largest))


def _as_text(value: object) -> str:
    if isinstance(value, timedelta):
        return f"{value // timedelta(milliseconds=1)}ms"
    return str(value)


def _at_least_a_second(duration: timedelta) -> timedelta:
    if duration < timedelta(seconds=1):
        raise ValueError("must be at least 1s")
    return duration


_SCHEMA = WithJsonSchema({"type": "string", "examples": ["90s", "1h30m", "5 minutes", "PT5M"]})
Duration = Annotated[
    timedelta,
    PlainValidator(lambda value: parse_duration(_as_text(value))),
    PlainSerializer(spell_duration),
    _SCHEMA,
]
SecondOrMore = Annotated[Duration, AfterValidator(_at_least_a_second)]


@dataclass(frozen=True)
class Interval:
    """One of three lengths. Days and months follow the wall clock, so 1d is not always 24h."""

    seconds: int = 0
    days: int = 0
    months: int = 0

    def _on_the_calendar(self) -> tuple[int, str]:
        if self.months:
            return (self.months, "month") if self.months % 12 else (self.months // 12, "year")
        return (self.days, "day") if self.days % 7 else (self.days // 7, "week")

    def __str__(self) -> str:
        if self.seconds:
            return spell_duration(timedelta(seconds=self.seconds), largest="hour")
        return counted(*self._on_the_calendar()).replace(",", "")

    def in_words(self) -> str:
        """As it reads after "every": "hour", "2 weeks"."""
        if self.seconds:
            words = duration_in_words(timedelta(seconds=self.seconds), largest="hour")
        else:
            words = counted(*self._on_the_calendar())
        return words.removeprefix("1 ") if words.count(" ") == 1 else words


@lru_cache(maxsize=1024)
def parse_interval(text: str) -> Interval:
    amounts = {unit: amount for unit, amount in _amounts(text).items() if amount}
    months = amounts.pop("year", 0) * 12 + amounts.pop("month", 0)
    days = amounts.pop("week", 0) * 7 + amounts.pop("day", 0)
    if sum(map(bool, (months, days, amounts))) > 1 or months % 1 or days % 1:
        raise ValueError("write it in whole months, in whole days, or in hours and less (36h)")
    if months > 12 * MAX_YEARS or days > LONGEST.days:
        raise ValueError(f"must be at most {MAX_YEARS} years")
    if months or days:
        return Interval(days=int(days), months=int(months))
    if not amounts or (length := _at_least_a_second(parse_duration(text))).microseconds:
        raise ValueError("must be a whole number of seconds, at least 1s")
    return Interval(seconds=int(length.total_seconds()))


WrittenInterval = Annotated[
    Interval,
    PlainValidator(lambda value: parse_interval(_as_text(value))),
    PlainSerializer(Interval.__str__),
    _SCHEMA,
]
