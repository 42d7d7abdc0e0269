"""What a calendar excludes, and what becomes of an excluded slot."""

from datetime import date, timedelta

import pytest
import yaml

from jobs.schedules import Calendar, CalendarSpec
from tests.jobs.schedules.building import NEW_YEAR, calendar, refusal, times, timetable, utc

BUSINESS_DAYS = {"weekdays": ["sat", "sun"], "holidays": "US"}


@pytest.mark.parametrize(
    ("rule", "excluded", "allowed", "what"),
    [
        ("weekdays: [sat, sun]", "2027-01-03 23:59:59", "2027-01-04", "Sunday"),
        ("dates: [2027-12-24]", "2027-12-24", "2028-12-24", "24 December 2027"),
        ("dates: '2027-12-24'", "2027-12-24", "2027-12-25", "24 December 2027"),
        ("yearly: [2-29]", "2032-02-29", "2031-02-28", "29 February"),
        ("days_of_month: [15]", "2027-06-15", "2027-06-16", "the 15th of the month"),
        ("days_of_month: -1", "2027-02-28", "2028-02-28", "the 28th of the month"),
        ("between: 02:00-04:00", "2027-01-01 02:00", "2027-01-01 04:00", "02:00-04:00"),
        ("between: 22:00-06:00", "2027-01-01 05:59:59", "2027-01-01 21:59:59", "22:00-06:00"),
        ("cron: '5 3 * * *'", "2027-01-01 03:05:59", "2027-01-01 03:06", "5 3 * * *"),
        ("cron: '0 5 3 * * ?'", "2027-01-01 03:05", "2027-01-01 03:05:01", "0 5 3 * * ?"),
        ("holidays: US", "2027-11-25", "2027-11-24", "Thanksgiving Day"),
        ("holidays: de-by", "2027-01-06", "2027-01-07", "Epiphany"),
        ("holidays: NO", "2027-05-17", "2027-05-18", "Constitution Day"),
        ("holidays: NYSE", "2027-03-26", "2027-10-11", "Good Friday"),
        ("holidays: ecb", "2027-03-29", "2027-05-17", "Easter Monday"),
        ("holidays: XLON", "2027-08-30", "2027-08-31", "Late Summer Bank Holiday"),
    ],
)
def test_each_rule_excludes_its_own_times(rule, excluded, allowed, what):
    days = calendar(**yaml.safe_load(rule))
    assert days.why_all_excluded([utc(excluded)], "UTC").startswith(
        f"calendar days excludes {what}"
    )
    assert days.why_all_excluded([utc(allowed)], "UTC") is None
    assert timetable(days, at=excluded).next_after(NEW_YEAR) is None
    assert timetable(days, at=allowed).next_after(NEW_YEAR) == utc(allowed)
    assert Calendar([CalendarSpec(**days.specs[0].written())]) == days


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        ("weekdays: mon-sun", "exclude.weekdays: excludes the whole week"),
        ("weekdays: [satt]", "exclude.weekdays: 'satt' is not a weekday; did you mean 'sat'?"),
        ("dates: [01/02/2027]", "exclude.dates[0]: '01/02/2027' could have the day or the month"),
        ("dates: [2027-01-02 09:00:00]", "exclude.dates[0]: write a date with no time"),
        ("yearly: [25-12]", "exclude.yearly[0]: '25-12' is not a month and a day"),
        ("days_of_month: [0]", "exclude.days_of_month[0]: must be from 1 to 31"),
        ("between: 9-5", "exclude.between: write a daily window like"),
        ("cron: '* * * ? * 2'", "exclude.cron: the dialects read this differently"),
        ("dialect: unix", "exclude.dialect: there is no cron expression"),
        ("holidays: XX", "exclude.holidays: no public holidays are known for 'XX'"),
        ("holidays: DE-ZZ", "exclude.holidays: no public holidays are known for 'DE-ZZ'"),
        ("holidays: Germany", "exclude.holidays: write a country's two-letter code"),
        ("holidays: NYSX", "exclude.holidays: write a country's two-letter code"),
        ("holidays: NYSE-NY", "exclude.holidays: no public holidays are known for 'NYSE-NY'"),
    ],
)
def test_a_bad_rule_is_refused_at_its_field(rule, problem):
    data = {"name": "days", "exclude": yaml.safe_load(rule)}
    assert refusal(CalendarSpec.model_validate, data).startswith(problem)


def test_days_are_those_of_the_trigger_unless_the_calendar_has_a_zone():
    friday_evening = utc("2027-01-01 20:00")
    assert calendar(weekdays="sat").why_all_excluded([friday_evening], "Asia/Tokyo")
    assert not calendar("UTC", weekdays="sat").why_all_excluded([friday_evening], "Asia/Tokyo")


def test_a_calendar_adds_to_its_base_and_names_the_one_that_excludes():
    own = CalendarSpec(name="own", base="base", exclude={"yearly": "01-04", "between": "0:00-1:00"})
    chain = Calendar([own, CalendarSpec(name="base", exclude={"cron": "* * * * sat,sun"})])
    assert times(timetable(chain, cron="0 9 * * *"), 2) == ["01-01 09:00", "01-05 09:00"]
    assert [chain.why_day_excluded(date(2027, 1, day)) for day in (3, 4, 5)] == [
        "calendar base excludes * * * * sat,sun",
        "calendar own excludes 4 January",
        None,
    ]


def test_an_edited_calendar_takes_effect_at_once():
    for dates, first in (([], "01-01"), (["2027-01-01"], "01-02"), ([], "01-01")):
        assert times(timetable(calendar(dates=dates), cron="0 9 * * *"), 1) == [f"{first} 09:00"]


def test_the_last_business_day_never_misses_a_month():
    table = timetable(calendar(**BUSINESS_DAYS), cron="0 17 L * *", if_excluded="previous")
    days = [int(day) for day in times(table, 12, form="%d")]
    assert days == [29, 26, 31, 30, 28, 30, 30, 31, 30, 29, 30, 30]


def test_slots_moved_to_one_instant_are_one():
    table = timetable(calendar(**BUSINESS_DAYS), cron="0 9 * * *", if_excluded="next")
    assert times(table, 2) == ["01-04 09:00", "01-05 09:00"]
    assert table.entry_after(NEW_YEAR)[2:] == (1, None)
    assert table.count(NEW_YEAR, utc("2027-01-05")) == 1


def test_a_slot_moves_across_the_night_that_the_clocks_go_forward():
    for day in (27, 28):
        table = timetable(
            calendar(weekdays="sat,sun"),
            cron=f"30 2 {day} 3 *",
            if_excluded="next",
            timezone="Europe/Berlin",
        )
        assert times(table, 1, zone="Europe/Berlin") == ["03-29 02:30"]


def test_a_slot_in_an_excluded_window_is_skipped_even_if_days_move():
    table = timetable(calendar(between="08:00-10:00"), cron="0 9,12 * * *", if_excluded="next")
    assert table.entry_after(NEW_YEAR).excluded == "calendar days excludes 08:00-10:00"
    assert times(table, 2) == ["01-01 12:00", "01-02 12:00"]


def test_a_slot_with_no_allowed_day_in_reach_is_skipped_and_says_why():
    table = timetable(calendar(cron="* * * 1-6 *"), cron="0 9 1 2,6 *", if_excluded="next")
    skipped = table.entry_after(NEW_YEAR)
    assert (skipped.first, skipped.count) == (utc("2027-02-01 09:00"), 1)
    assert skipped.excluded == "calendar days excludes * * * 1-6 *"
    assert times(table, 1) == ["07-01 09:00"]


def test_a_long_weekend_of_seconds_is_one_entry():
    table = timetable(calendar(**BUSINESS_DAYS), cron="* * * * * *")
    entry = table.entry_after(NEW_YEAR - timedelta(seconds=1))
    assert entry[:3] == (NEW_YEAR, utc("2027-01-03 23:59:59"), 3 * 86_400)
    assert entry.excluded == "calendar days excludes New Year's Day, Saturday and Sunday"
    assert table.entry_after(entry.last) == (utc("2027-01-04"), utc("2027-01-04"), 1, None)


@pytest.mark.parametrize("if_excluded", ["skip", "next", "previous"])
def test_a_calendar_that_excludes_everything_gives_a_year_at_a_time(if_excluded):
    table = timetable(calendar(cron="* * * * *"), cron="0 9 * * *", if_excluded=if_excluded)
    assert table.next_after(NEW_YEAR) is None
    entry = table.entry_after(NEW_YEAR)
    assert 365 <= entry.count <= 367
    assert table.entry_after(entry.last).first == entry.last + timedelta(days=1)
