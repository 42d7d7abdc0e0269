"""Short ways to write instants, timetables and refusals in these tests."""

from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from jobs.exceptions import Invalid
from jobs.schedules import Calendar, CalendarSpec, Timetable, parse_trigger
from jobs.schedules.instants import zone_named


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


NEW_YEAR = utc("2027-01-01")  # a Friday


def calendar(timezone=None, **exclude):
    return Calendar([CalendarSpec(name="days", timezone=timezone, exclude=exclude)])


def timetable(excluding=None, anchor=NEW_YEAR, seed=0, **trigger):
    return Timetable(parse_trigger(trigger), anchor, excluding, seed)


def walk(table, after, until):
    instants = []
    while (following := table.next_after(after)) and following <= until:
        assert following > after
        instants.append(after := following)
    return instants


def times(table, n, after=NEW_YEAR, zone="UTC", form="%m-%d %H:%M"):
    return [f"{at.astimezone(zone_named(zone)):{form}}" for at, _ in table.upcoming(after, n)]


def refusal(parse, data):
    with pytest.raises(ValidationError) as caught:
        parse(data)
    return str(Invalid.of(caught.value))
