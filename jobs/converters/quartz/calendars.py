"""Quartz's six kinds of calendar, from their serialised form."""

from collections.abc import Callable
from datetime import date, time
from typing import Any

from jobs.converters.conversion import Written
from jobs.converters.quartz import java
from jobs.converters.quartz.triggers import QUARTZ_WEEKDAYS
from jobs.converters.quartz.zones import iana_zone
from jobs.schedules import CalendarSpec
from jobs.schedules.instants import zone_named
from jobs.schedules.masks import DAY
from jobs.schedules.words import clock

PACKAGE = "org.quartz.impl.calendar."
MOST_BASES = 20


def calendars_in(blob: bytes, name: str, default_zone: str) -> list[CalendarSpec]:
    """The calendar and then its bases, which have no names in Quartz."""
    record, chain = java.parse(blob), list[Written]()
    try:
        while record is not None:
            if not (
                exclusions := CALENDAR_CONVERTERS.get(java.class_of(record).removeprefix(PACKAGE))
            ):
                raise ValueError(f"{java.class_of(record)} is not one of Quartz's own kinds")
            if len(chain) > MOST_BASES:
                raise ValueError(f"it builds on more than {MOST_BASES} others")
            zoned = getattr(record, "cronExpression", record).timeZone
            zone = iana_zone(zoned.ID.value) if zoned else default_zone
            calendar = {
                "name": f"{name} base {len(chain)}" if chain else name,
                "description": record.description.value if record.description else "",
                "timezone": zone,
                "exclude": exclusions(record, zone),
            }
            if chain:
                chain[-1]["base"] = calendar["name"]
            chain.append(calendar)
            record = record.baseCalendar
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError("it is not laid out as in Quartz 2") from error
    if not chain:
        raise ValueError("it is empty")
    return [CalendarSpec.model_validate(calendar) for calendar in chain]


def _annual(record: Any, zone: str) -> Written:
    days = java.written_by(record.excludeDays, "java.util.ArrayList")[1:]
    walls = (java.instant(d.time).astimezone(zone_named(iana_zone(d.zone.ID.value))) for d in days)
    return {"yearly": [f"{wall:%m-%d}" for wall in walls]}


def _holidays(record: Any, zone: str) -> Written:
    def day(stored: Any) -> date:
        milliseconds = int.from_bytes(
            java.written_by(stored, "java.util.Date")[0].data, signed=True
        )
        wall = java.instant(milliseconds).astimezone(zone_named(zone))
        if wall.time() != time():
            raise ValueError(f"its days do not start at midnight in {zone}; set Quartz's own zone")
        return wall.date()

    return {"dates": [*map(day, java.written_by(record.dates, "java.util.TreeSet")[2:])]}


def _monthly(record: Any, zone: str) -> Written:
    return {"days_of_month": [day for day, out in enumerate(record.excludeDays, start=1) if out]}


def _weekly(record: Any, zone: str) -> Written:
    return {
        "weekdays": [name for number, name in QUARTZ_WEEKDAYS.items() if record.excludeDays[number]]
    }


def _daily(record: Any, zone: str) -> Written:
    def second(edge: str) -> int:
        parts = {"HourOfDay": 3600, "Minute": 60, "Second": 1}
        return sum(getattr(record, f"range{edge}{part}") * size for part, size in parts.items())

    # Quartz's range holds both of its ends, and a window here stops short of its end.
    opens, closes = second("Starting") + bool(record.rangeStartingMillis), second("Ending") + 1
    if not record.invertTimeRange:
        # Quartz also excludes the very first millisecond of each day.
        return {"between": f"{clock(opens)}-{clock(closes)}", "cron": "0 0 0 * * ?"}
    return {"between": f"{clock(closes % DAY)}-{clock(opens)}"} if closes - opens < DAY else {}


def _cron(record: Any, zone: str) -> Written:
    return {"cron": record.cronExpression.cronExpression.value, "dialect": "quartz"}


CALENDAR_CONVERTERS: dict[str, Callable[[Any, str], Written]] = {
    "AnnualCalendar": _annual,
    "HolidayCalendar": _holidays,
    "MonthlyCalendar": _monthly,
    "WeeklyCalendar": _weekly,
    "DailyCalendar": _daily,
    "CronCalendar": _cron,
    "BaseCalendar": lambda record, zone: {},
}
