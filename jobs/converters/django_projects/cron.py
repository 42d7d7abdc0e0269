"""Cron expressions as Celery and croniter read them, respelt where Tickwell would differ."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from croniter import croniter

from jobs.converters.conversion import Written
from jobs.schedules.cron.expression import Cron, parse_cron
from jobs.schedules.cron.fields import DAY_OF_MONTH, HOUR, MINUTE, MONTH, SECOND, WEEKDAY, Field

WEEK = WEEKDAY._replace(high=6)  # In both, Sunday is only 0.
FIELDS = (MINUTE, HOUR, DAY_OF_MONTH, MONTH, WEEK)
CELERY_ITEM = re.compile(r"(?:\*|(\w+)-(\w+))(?:/(\d+))?|(\w+)")


def from_celery(written: Iterable[str]) -> Written:
    """Celery needs both day fields to match, which is Spring's rule and not Unix's."""
    words = ["".join(text.split()) for text in written]
    spelt = [
        _spelt({n for item in word.split(",") for n in _celery_item(item, field)}, field)
        for word, field in zip(words, FIELDS, strict=True)
    ]
    if "*" in (spelt[2], spelt[4]):
        return _as_written_if_same(" ".join(words), " ".join(spelt))
    return {"cron": " ".join(["0", *spelt]), "dialect": "spring"}


def _celery_item(item: str, field: Field) -> list[int]:
    if not (match := CELERY_ITEM.fullmatch(item)) or (match[3] and not int(match[3])):
        raise field.error(f"Celery can't read {item!r}")
    first, last, step, single = match.groups()
    if single:
        return [_celery_number(single, field)]
    start = _celery_number(first, field) if first else field.low
    end = _celery_number(last, field) if last else field.high
    wrapped = [*range(start, field.high + 1), *range(field.low, end + 1)]
    return (wrapped if end < start else [*range(start, end + 1)])[:: int(step or 1)]


def _celery_number(word: str, field: Field) -> int:
    if (name := word[:3].upper()) in field.names:
        return (field.names.index(name) + 1) % (field.high + 1)
    if not (word.isdecimal() and field.low <= int(word) <= field.high):
        raise field.error(f"{word!r} is not from {field.low} to {field.high}")
    return int(word)


def from_croniter(written: str) -> Written:
    """croniter has its seconds last, and runs when either day field matches, even after `*/2`."""
    if re.search(r"(?i)(?<![a-z])r(?![a-z])", written):
        raise ValueError("its cron picks a time at random; choose one, and set jitter")
    read = croniter(written)
    if read.expanded[6:] not in ([], [["*"]]):
        raise ValueError("its cron has a year; write it in the quartz dialect")
    minute, hour, day, month, weekday, *seconds = (
        _spelt(values, field)
        for values, field in zip(read.expanded, (*FIELDS, SECOND), strict=False)
    )
    is_either = ["*"] not in (read.expanded[2], read.expanded[4])
    if nearest := getattr(read, "nearest_weekday", ()):
        day = ",".join(f"{number}W" for number in sorted(nearest))
    if nths := read.nth_weekday_of_month:
        weekday = ",".join(
            f"{number}L" if str(nth) == "l" else f"{number}#{nth}"
            for number in sorted(nths)
            for nth in sorted(nths[number], key=str)
        )
    needs_spring = nearest or seconds not in ([], ["0"])
    if is_either and (needs_spring or nths):
        raise ValueError("its cron has both day fields with seconds, W or #; write two triggers")
    if is_either and "*" in (day, weekday):
        day = weekday = "*"
    spelt = f"{minute} {hour} {day} {month} {weekday}"
    if needs_spring:
        return {"cron": f"{seconds[0] if seconds else 0} {spelt}", "dialect": "spring"}
    return _as_written_if_same(written, spelt)


def _spelt(values: Collection[int | str], field: Field) -> str:
    numbers = sorted(value for value in values if isinstance(value, int))
    if "*" in values or len(numbers) == field.high - field.low + 1:
        return "*"
    # A day field that starts with * would change how the two of them combine.
    if field not in (DAY_OF_MONTH, WEEK) and len(numbers) > 1:
        step = numbers[1] - numbers[0]
        if numbers == [*range(field.low, field.high + 1, step)]:
            return f"*/{step}"
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0]))
    ranges = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return ",".join([*ranges, "L"] if "l" in values else ranges)


def _as_written_if_same(written: str, spelt: str) -> Written:
    def times(text: str) -> Cron:
        return replace(parse_cron(text, "unix")[0], follows_real_time=False)

    with suppress(ValueError):
        if times(written) == times(spelt):
            return {"cron": written, "dialect": "unix"}
    return {"cron": spelt, "dialect": "unix"}
