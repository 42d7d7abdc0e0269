"""A whole cron expression, and the choice of its dialect."""

import re
from dataclasses import dataclass
from functools import lru_cache

from jobs.exceptions import suggestion
from jobs.schedules.cron.dates import Dates, parse_dates
from jobs.schedules.cron.fields import HOUR, MINUTE, SECOND, Dialect, Field, numbers
from jobs.schedules.cron.sentence import describe

MAX_LENGTH = 1000  # room to list every second, minute, hour and day
FIELD_COUNTS: dict[Dialect, tuple[int, ...]] = {"unix": (5,), "quartz": (6, 7), "spring": (6,)}
MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


@dataclass(frozen=True)
class Cron:
    seconds: frozenset[int]
    minutes: frozenset[int]
    hours: frozenset[int]
    dates: Dates
    # The minute or the hour field is a wildcard. As in Debian's cron, it then runs in both passes
    # of a repeated hour, and makes up for nothing that the clocks jump over.
    follows_real_time: bool

    def times(self) -> int:
        """Its times of day, as a mask of seconds (see masks.py)."""
        return _times(self.seconds, self.minutes, self.hours)

    def in_words(self) -> str:
        return describe(sorted(self.seconds), sorted(self.minutes), sorted(self.hours), self.dates)


@lru_cache(maxsize=512)  # a mask takes up to 11 kB
def _times(seconds: frozenset[int], minutes: frozenset[int], hours: frozenset[int]) -> int:
    a_minute = sum(1 << second for second in seconds)
    an_hour = sum(a_minute << 60 * minute for minute in minutes)
    return sum(an_hour << 3600 * hour for hour in hours)


@lru_cache(maxsize=8192)
def parse_cron(text: str, dialect: Dialect | None) -> tuple[Cron, Dialect]:
    """With no dialect, every dialect that accepts the text must read it in the same way."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"a cron expression has at most {MAX_LENGTH:,} characters")
    if not (text := " ".join(text.split())).isascii():
        odd = next(character for character in text if not character.isascii())
        raise ValueError(f"{odd!r} has no meaning in cron")
    if text.startswith("@"):
        return _macro(text.lower(), dialect), dialect or "unix"
    words = text.upper().split()
    readings: dict[Dialect, Cron] = {}
    causes: dict[Dialect, str] = {}
    for candidate in _candidates(len(words), dialect):
        try:
            readings[candidate] = _read(words, candidate)
        except ValueError as error:
            causes[candidate] = str(error)
    if not readings:
        if len(set(causes.values())) == 1 or "?" not in text:
            raise ValueError(causes.popitem()[1])
        raise ValueError("; ".join(f"as {name}: {cause}" for name, cause in causes.items()))
    if len(set(readings.values())) > 1:
        both = " and ".join(f'{name} as "{cron.in_words()}"' for name, cron in readings.items())
        raise ValueError(f"the dialects read this differently, {both}; set the dialect")
    chosen = next(iter(readings))
    return readings[chosen], chosen


def _candidates(count: int, dialect: Dialect | None) -> list[Dialect]:
    fitting = [name for name, counts in FIELD_COUNTS.items() if count in counts]
    if dialect in fitting:
        return [dialect]
    if dialect:
        expected = " or ".join(map(str, FIELD_COUNTS[dialect]))
        raise ValueError(f"{dialect} cron has {expected} fields, and this has {count}")
    if not fitting:
        raise ValueError(f"cron has 5 fields, or 6 or 7 with seconds first, and this has {count}")
    return fitting


def _macro(name: str, dialect: Dialect | None) -> Cron:
    if name == "@reboot":
        raise ValueError("@reboot is not a time, and a cluster has no one moment of starting")
    if name not in MACROS:
        raise ValueError(f"{name!r} is not a macro{suggestion(name, MACROS)}")
    if dialect == "quartz":
        raise ValueError("quartz cron has no macros; leave the dialect out")
    return _read(MACROS[name].split(), "unix")


def _read(words: list[str], dialect: Dialect) -> Cron:
    second, minute, hour, day, month, weekday, *year = ["0", *words] if dialect == "unix" else words
    return Cron(
        numbers(second, SECOND, dialect),
        numbers(minute, MINUTE, dialect),
        numbers(hour, HOUR, dialect),
        parse_dates(day, month, weekday, year[0] if year else "*", dialect),
        follows_real_time=_is_wildcard(minute, MINUTE, dialect)
        or _is_wildcard(hour, HOUR, dialect),
    )


def _is_wildcard(text: str, field: Field, dialect: Dialect) -> bool:
    """Unix cron goes by the first character. To Quartz and Spring, 0/5 is */5 and 0-23 is *."""
    if dialect == "unix":
        return text.startswith("*")
    is_full = len(numbers(text, field, dialect)) == field.high - field.low + 1
    return is_full or bool(re.match(r"\*|0*/", text))


def parse_possible_cron(text: str, dialect: Dialect | None) -> tuple[Cron, Dialect]:
    """As parse_cron, for an expression that is to be stored: it has to match some date."""
    cron, dialect = parse_cron(text, dialect)
    if not cron.dates.exist():
        raise ValueError(f'there is no such date: it reads "{cron.in_words()}"')
    return cron, dialect
