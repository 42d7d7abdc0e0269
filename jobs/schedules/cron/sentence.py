"""A cron expression in English, from what it was read as, so that the two can't disagree."""

from collections.abc import Callable, Iterable
from itertools import pairwise, starmap

from jobs.schedules.cron.dates import LAST, Dates, MonthDay
from jobs.schedules.words import (
    MONTHS,
    WEEKDAYS,
    clock,
    consecutive_ranges,
    counted,
    listed,
    ordinal,
    weekday_names,
)

MOST_TIMES_LISTED = 6
MOST_STEPS_LISTED = 4
NTH = {1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth", LAST: "last"}


def describe(seconds: list[int], minutes: list[int], hours: list[int], dates: Dates) -> str:
    days = _dates(dates)
    if len(seconds) * len(minutes) * len(hours) <= MOST_TIMES_LISTED:
        times = (clock(h * 3600 + m * 60 + s) for h in hours for m in minutes for s in seconds)
        return f"at {listed(times)} {days or 'every day'}"
    if len(seconds) == len(minutes) == 1 and (step := _step(hours)) and not _every(hours, 24):
        first, last = (
            clock(h * 3600 + minutes[0] * 60 + seconds[0]) for h in (hours[0], hours[-1])
        )
        return f"every {step} hours from {first} to {last} {days}".strip()
    return f"{_repeating(seconds, minutes, hours)} {days}".strip()


def _repeating(seconds: list[int], minutes: list[int], hours: list[int]) -> str:
    parts = [] if seconds == [0] else [_within(seconds, "second")]
    if len(minutes) < 60 or not (parts and parts[0].startswith("every")):
        parts.append(_within(minutes, "minute"))
    words = ", ".join(parts).replace(", every minute", " of every minute")
    if len(hours) == 24:
        return words if parts[-1].startswith("every") else f"{words} of every hour"
    return f"{words} {_hours(hours, is_throughout=parts[-1].startswith('every'))}"


def _hours(hours: list[int], is_throughout: bool) -> str:
    """The end of "every 5 minutes …" if `is_throughout`, or else of "at minute 5 …"."""
    joint, ranges = "in" if is_throughout else "of", consecutive_ranges(hours)
    if _every(hours, 24):
        return f"{joint} every {ordinal(hours[1])} hour"
    if step := _step(hours):
        return f"{joint} every {ordinal(step)} hour {_period(hours[0], hours[-1])}"
    if len(ranges) > 2:
        return f"{joint} hours {_spans(hours, str)}"
    return ("" if is_throughout else "of each hour ") + listed(starmap(_period, ranges))


def _period(first_hour: int, last_hour: int) -> str:
    return f"from {first_hour:02}:00 to {last_hour:02}:59"


def _step(values: list[int]) -> int | None:
    """The gap between sorted values that are evenly spaced, not in a row, and too many to list."""
    gaps = {later - earlier for earlier, later in pairwise(values)}
    is_stepped = len(values) > MOST_STEPS_LISTED and len(gaps) == 1 and gaps != {1}
    return gaps.pop() if is_stepped else None


def _every(values: list[int], size: int) -> bool:
    """Only a step that divides the field is even: */7 has a short gap at the top of the hour."""
    return len(values) > 1 and size % values[1] == 0 and values == list(range(0, size, values[1]))


def _within(values: list[int], unit: str) -> str:
    if _every(values, 60):
        return f"every {unit}" if values[1] == 1 else f"every {values[1]} {unit}s"
    if step := _step(values):
        return f"at every {ordinal(step)} {unit} from {values[0]} to {values[-1]}"
    return f"at {unit}{'s' if len(values) > 1 else ''} {_spans(values, str)}"


def _spans(values: Iterable[int], name: Callable[[int], str]) -> str:
    return listed(
        name(a) if a == b else f"{name(a)} to {name(b)}" for a, b in consecutive_ranges(values)
    )


def _dates(dates: Dates) -> str:
    by_number, by_weekday = _month_days(dates), _week_days(dates, "and")
    if by_number and by_weekday and dates.either:
        days = f"on {by_number} and on {by_weekday}"
    elif by_number and by_weekday:
        days = f"on {by_number} if it is {_week_days(dates, 'or')}"
    else:
        days = (
            "" if dates.either or not (by_number or by_weekday) else f"on {by_number}{by_weekday}"
        )
    limits = []
    if len(dates.months) < 12:
        limits.append(f"in {_spans(dates.months, lambda month: MONTHS[month - 1])}")
    if dates.years:
        limits.append(f"in {_years(sorted(dates.years))}")
    return " ".join([days or "every day", *limits]) if limits else days


def _years(years: list[int]) -> str:
    if step := _step(years):
        return f"every {ordinal(step)} year from {years[0]} to {years[-1]}"
    return _spans(years, str)


def _month_days(dates: Dates) -> str:
    plain = {item for item in dates.month_days if item.day > 0 and not item.nearest_weekday}
    if len(plain) == 31:
        return ""
    names = [_numbered_days(sorted(item.day for item in plain))] if plain else []
    return f"{listed([*names, *map(_special, sorted(dates.month_days - plain))])} of the month"


def _numbered_days(days: list[int]) -> str:
    if step := _step(days):
        return f"every {ordinal(step)} day from the {ordinal(days[0])} to the {ordinal(days[-1])}"
    return f"the {_spans(days, ordinal)}"


def _special(item: MonthDay) -> str:
    if item.day == LAST:
        return "the last weekday" if item.nearest_weekday else "the last day"
    if item.day > 0:
        return f"the weekday nearest the {ordinal(item.day)}"
    day = f"the day {counted(LAST - item.day, 'day')} before the last"
    return f"the weekday nearest {day}" if item.nearest_weekday else day


def _week_days(dates: Dates, joint: str) -> str:
    weekly = [item.weekday for item in dates.week_days if item.nth is None]
    if len(weekly) == 7:
        return ""
    monthly = sorted((item.nth, item.weekday) for item in dates.week_days if item.nth)
    names = [f"the {NTH[nth]} {WEEKDAYS[weekday]} of the month" for nth, weekday in monthly]
    return listed([*weekday_names(weekly), *names], joint)
