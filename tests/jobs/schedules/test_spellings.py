"""Durations, instants and zones as people type them."""

from datetime import date, datetime, timedelta
from random import Random

import pytest
import yaml
from pydantic import TypeAdapter

from jobs.schedules import Duration, Zone, parse_duration, parse_instant, spell_duration
from tests.jobs.schedules.building import refusal, utc

DURATION = TypeAdapter(Duration)


@pytest.mark.parametrize(
    ("typed", "seconds", "shortest"),
    [
        ("90s", 90, "90s"),
        ("1h30m", 5400, "90m"),
        ("1 hour, 30 mins", 5400, "90m"),
        ("1 Hour and 1 second", 3601, "1h1s"),
        ("1.5h", 5400, "90m"),
        ("5 minutes", 300, "5m"),
        ("500ms", 0.5, "500ms"),
        ("PT5M", 300, "5m"),
        ("P1DT12H", 129_600, "36h"),
        ("pt0.25s", 0.25, "250ms"),
        ("2 weeks", 1_209_600, "14d"),
        (0, 0, "0s"),
        (timedelta(minutes=60), 3600, "1h"),
    ],
)
def test_a_duration_is_read_and_written_shortest(typed, seconds, shortest):
    duration = DURATION.validate_python(typed)
    assert duration.total_seconds() == seconds
    assert DURATION.dump_python(duration, mode="json") == shortest


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (30, "30 has no unit; write 30s"),
        ("30", "30 has no unit"),
        (yaml.safe_load("1:30"), "has no unit"),
        ("1h30", "is not a duration"),
        ("", "is not a duration"),
        ("PT", "is not a duration"),
        (False, "is not a duration"),
        ("-5s", "negative"),
        ("5M", "minutes or months"),
        ("5 minuets", "did you mean 'minutes'"),
        ("1m1m", "twice"),
        ("1 month", "no fixed length"),
        ("P5M", "no fixed length"),
        ("0.5ms", "whole number of milliseconds"),
        ("999999999999999 weeks", "at most 100 years"),
        ("1s" * 1000, "too long"),
    ],
)
def test_a_doubtful_duration_is_refused_with_the_cause(typed, cause):
    assert cause in refusal(DURATION.validate_python, typed)


def test_any_duration_reads_back_from_its_spelling():
    random = Random(1)
    for _ in range(500):
        duration = timedelta(
            milliseconds=random.randrange(10**6) * random.choice([1, 1000, 60_000])
        )
        assert parse_duration(spell_duration(duration)) == duration


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("2027-03-01 09:00", "2027-03-01 08:00"),
        ("2027-07-01T09:00:00", "2027-07-01 07:00"),
        ("2027-03-01t09:00:00z", "2027-03-01 09:00"),
        ("2027-03-01 09:00 UTC", "2027-03-01 09:00"),
        ("2027-10-31T02:30+01:00", "2027-10-31 01:30"),
        ("2027-03-01", "2027-02-28 23:00"),
        (date(2027, 3, 1), "2027-02-28 23:00"),
        (datetime(2027, 3, 1, 9), "2027-03-01 08:00"),
        (yaml.safe_load("2027-03-01 09:00:00"), "2027-03-01 08:00"),
        (yaml.safe_load("2027-03-01T09:00:00-05:00"), "2027-03-01 14:00"),
    ],
)
def test_a_time_with_no_offset_is_in_the_zone(typed, expected):
    assert parse_instant(typed, "Europe/Berlin").isoformat() == utc(expected).isoformat()


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("2027-03-28 02:30", "does not exist in Europe/Berlin"),
        ("2027-10-31 02:30", r"happens twice.*02:30:00\+02:00 or .*02:30:00\+01:00"),
        ("01/02/2027", "the day or the month first"),
        ("2027-02-30", "day .*range"),
        ("tomorrow", "write it like 2027-03-01 09:00"),
        (1798761600, "is not a date and time"),
        ("0001-01-01T00:00+05:00", "the year must be"),
        ("9999-12-31", "the year must be"),
    ],
)
def test_a_doubtful_time_is_refused_with_the_cause(typed, cause):
    with pytest.raises(ValueError, match=cause):
        parse_instant(typed, "Europe/Berlin")


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("Europe/Berln", "did you mean 'Europe/Berlin'"),
        ("new york", "did you mean 'America/New_York'"),
        ("GMT+08:00", "use an IANA name"),
        ("Europe", "is not a time zone"),
        ("localtime", "is not a time zone"),
        ("", "is not a time zone"),
    ],
)
def test_an_unknown_zone_is_refused_with_a_hint(typed, hint):
    assert hint in refusal(TypeAdapter(Zone).validate_python, typed)


def test_a_date_with_the_year_first_may_have_slashes():
    assert parse_instant("2027/03/01 04:00", "UTC").isoformat() == "2027-03-01T04:00:00+00:00"
