"""Answers from Quartz, Spring and cronsim, and from the daylight-saving rule where they differ."""

import json
from datetime import datetime
from itertools import islice
from pathlib import Path

import pytest

from jobs.schedules import cron_instants
from tests.jobs.schedules.building import NEW_YEAR, utc

LINES = Path(__file__).with_name("cron-cases.jsonl").read_text().splitlines()
CASES = [json.loads(line) for line in LINES]


def title(case):
    return f"{case['dialect']} {case['expression']} {case['timezone']}"


def instants(case):
    after = datetime.fromisoformat(case["after"])
    return cron_instants(case["expression"], case["dialect"], case["timezone"], after)


@pytest.mark.parametrize("case", [case for case in CASES if "next" in case], ids=title)
def test_an_expression_fires_when_its_own_program_would(case):
    assert list(islice(instants(case), 5)) == [datetime.fromisoformat(at) for at in case["next"]]


@pytest.mark.parametrize("case", [case for case in CASES if "next" not in case], ids=title)
def test_an_expression_that_its_own_program_refuses_is_refused(case):
    with pytest.raises(ValueError, match=r"field|macros|not a time"):
        instants(case)


@pytest.mark.parametrize(
    ("weekdays", "days"),
    [
        ("sat-sun", "Sat Sun"),
        ("mon-sun", "Fri Sat Sun Mon Tue Wed Thu"),
        ("5-0", "Fri Sat Sun"),
        ("mon-sun/3", "Sun Mon Thu"),
        ("tue,6-sun", "Sat Sun Tue"),
        ("sun-sun", "Sun"),
        ("7-0", "Sun"),
    ],
)
def test_a_unix_range_of_weekdays_may_end_on_sunday(weekdays, days):
    found = islice(cron_instants(f"0 9 * * {weekdays}", "unix", "UTC", NEW_YEAR), 7)

    assert [f"{at:%a}" for at in found if at < utc("2027-01-08")] == days.split()


@pytest.mark.parametrize("expression", ["0 9 * * fri-mon", "5-0 9 * * *", "0 0 9 * * 5-0"])
def test_no_other_range_runs_backwards_outside_quartz(expression):
    with pytest.raises(ValueError, match="runs backwards"):
        cron_instants(expression, None, "UTC", NEW_YEAR)


def as_the_clocks_go_back(expression, dialect, n):
    """New York's 01:00 is at 05:00 and again at 06:00 in UTC."""
    found = cron_instants(expression, dialect, "America/New_York", utc("2027-11-07 04:59"))
    return " ".join(f"{at:%H:%M}" for at in islice(found, n))


@pytest.mark.parametrize("dialect", ["quartz", "spring", None])
@pytest.mark.parametrize(
    ("time", "expected"),
    [
        ("0 0 0/1", "05:00 06:00 07:00"),
        ("0 30 0-23", "05:30 06:30 07:30"),
        ("0 0 0-11,12-23", "05:00 06:00 07:00"),
        ("0 0/30 1-9", "05:00 05:30 06:00 06:30 07:00"),
        ("0 0 1-9", "05:00 07:00"),
        ("0 0,30 1,2", "05:00 05:30 07:00"),
    ],
)
def test_quartz_and_spring_follow_real_time_however_a_star_is_spelt(time, expected, dialect):
    assert as_the_clocks_go_back(f"{time} * * ?", dialect, expected.count(":")) == expected


def test_in_unix_cron_only_a_star_follows_real_time():
    assert as_the_clocks_go_back("0 0-23 * * *", "unix", 2) == "05:00 07:00"
