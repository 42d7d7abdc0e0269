"""When each kind of clock trigger runs."""

from datetime import timedelta

import pytest

from tests.jobs.schedules.building import NEW_YEAR, calendar, times, timetable, utc

BERLIN = "Europe/Berlin"
SPRING, AUTUMN = utc("2027-03-27 12:00"), utc("2027-10-30 12:00")


def test_a_grid_starts_one_interval_after_its_anchor():
    anchor = utc("2027-01-01 10:00:00.250")
    assert timetable(every="40s", anchor=anchor).next_after(NEW_YEAR) == utc(
        "2027-01-01 10:00:40.250"
    )
    assert times(timetable(every="1 month", anchor=anchor), 1) == ["02-01 10:00"]


@pytest.mark.parametrize("trigger", [{"every": "1h"}, {"cron": "0 * * * *"}])
def test_both_bounds_are_inclusive(trigger):
    table = timetable(**trigger, starts_at="2027-02-01 09:00", ends_at="2027-02-01 11:00")
    assert times(table, 9) == ["02-01 09:00", "02-01 10:00", "02-01 11:00"]


def test_an_at_trigger_runs_once():
    table, at = timetable(at="2027-03-01 09:00:00.5", timezone=BERLIN), utc("2027-03-01 08:00:00.5")
    assert table.entry_after(at - timedelta(microseconds=1)) == (at, at, 1, None)
    assert table.next_after(at) is None
    assert table.count(NEW_YEAR, utc("2099-01-01")) == 1


def test_the_31st_comes_back_after_february():
    table = timetable(every="1 month", starts_at="2027-01-31 09:00", timezone=BERLIN)
    assert times(table, 4, zone=BERLIN) == [
        "01-31 09:00",
        "02-28 09:00",
        "03-31 09:00",
        "04-30 09:00",
    ]


def test_29_february_comes_back_in_a_leap_year():
    table = timetable(every="2 years", starts_at="2028-02-29")
    assert times(table, 3, form="%F") == ["2028-02-29", "2030-02-28", "2032-02-29"]


def test_a_day_keeps_the_wall_time_and_24_hours_do_not():
    start = {"starts_at": "2027-03-27 09:00", "timezone": BERLIN}
    assert times(timetable(every="1d", **start), 2, zone=BERLIN)[1] == "03-28 09:00"
    assert times(timetable(every="24h", **start), 2, zone=BERLIN)[1] == "03-28 10:00"


@pytest.mark.parametrize("trigger", [{"cron": "30 2 * * *"}, {"every": "1 day"}])
@pytest.mark.parametrize(
    ("choice", "after", "expected"),
    [
        ({}, SPRING, ["03-28 01:00", "03-29 00:30"]),
        ({"dst_gap": "skip"}, SPRING, ["03-29 00:30", "03-30 00:30"]),
        ({}, AUTUMN, ["10-31 00:30", "11-01 01:30"]),
        ({"dst_repeat": "second"}, AUTUMN, ["10-31 01:30", "11-01 01:30"]),
        ({"dst_repeat": "both"}, AUTUMN, ["10-31 00:30", "10-31 01:30"]),
    ],
)
def test_half_past_two_when_the_clocks_change(trigger, choice, after, expected):
    table = timetable(**trigger, **choice, timezone=BERLIN, starts_at="2027-01-01 02:30")
    assert times(table, 2, after) == expected


def test_a_gap_that_ends_at_midnight_is_made_up_for_on_the_next_date():
    table, midnight = (
        timetable(cron="30 23 27 3 *", timezone="America/Nuuk"),
        utc("2027-03-28 01:00"),
    )
    assert table.next_after(midnight - timedelta(seconds=1)) == midnight


def test_a_time_that_is_always_in_the_gap_never_runs():
    table = timetable(cron="0 * 2 ? 3 1L", dialect="quartz", timezone=BERLIN)
    assert table.next_after(NEW_YEAR) is None


def test_a_window_starts_afresh_on_each_chosen_day():
    table = timetable(every="50m", between="09:00-10:40", weekdays="mon-fri")
    assert times(table, 4) == ["01-01 09:00", "01-01 09:50", "01-01 10:40", "01-04 09:00"]


def test_a_night_belongs_to_the_day_it_starts_on():
    table = timetable(every="3h", between="22:00-05:00", weekdays=["fri"])
    assert times(table, 4) == ["01-01 22:00", "01-02 01:00", "01-02 04:00", "01-08 22:00"]


def test_a_busy_window_follows_real_time_through_a_repeated_hour():
    table = timetable(every="30m", between="01:00-04:00", timezone=BERLIN)
    assert table.count(AUTUMN, AUTUMN + timedelta(days=1)) == 9


def test_weekdays_thin_a_grid_without_moving_it():
    assert times(timetable(every="13h", weekdays="sun"), 3) == [
        "01-03 04:00",
        "01-03 17:00",
        "01-10 05:00",
    ]


def test_jitter_is_one_offset_that_depends_on_the_seed():
    def offsets(seed):
        previews = timetable(cron="0 * * * *", jitter="5m", seed=seed).upcoming(NEW_YEAR, 5)
        return {(at - NEW_YEAR) % timedelta(hours=1) for at, _ in previews}

    (offset,) = offsets(7)
    assert offsets(7) == {offset}
    spread = set().union(*map(offsets, range(100)))
    assert len(spread) > 95
    assert min(spread) < timedelta(seconds=30) < timedelta(seconds=270) < max(spread)
    assert max(spread) < timedelta(minutes=5)


def test_jitter_does_not_change_which_slots_run():
    days = calendar(weekdays="sat,sun")
    table = timetable(days, cron="59 23 * * fri", jitter="1h", ends_at="2027-01-08 23:59", seed=1)
    assert times(table, 5, form="%m-%d") == ["01-02", "01-09"]


@pytest.mark.parametrize("trigger", [{"cron": "* * * * * *"}, {"every": "1s"}])
def test_ten_years_of_seconds_are_counted(trigger):
    table, until = timetable(**trigger, timezone=BERLIN), utc("2037-01-01")
    assert table.count(NEW_YEAR, until) == (until - NEW_YEAR).total_seconds()
    assert table.latest(NEW_YEAR, until, 2) == [until - timedelta(seconds=1), until]


def test_the_latest_slots_of_a_rare_schedule_are_found():
    latest = timetable(cron="0 0 29 2 *").latest(NEW_YEAR, utc("2039-01-01"), 100)
    assert [at.year for at in latest] == [2028, 2032, 2036]


@pytest.mark.parametrize(
    ("cron", "after", "notes"),
    [
        ("30 2 * * *", SPRING, ["as the clocks go forward", None]),
        ("0 9 * * *", SPRING, ["after the clocks go forward", None]),
        ("0 9 * * *", AUTUMN, ["after the clocks go back", None]),
        (
            "*/60 2 * * *",
            AUTUMN,
            [f"the {n} 02:00, as the clocks go back" for n in ("first", "second")],
        ),
    ],
)
def test_a_preview_marks_a_change_of_the_clocks(cron, after, notes):
    assert [note for _, note in timetable(cron=cron, timezone=BERLIN).upcoming(after, 2)] == notes


def test_a_preview_marks_skipped_and_moved_slots():
    days = calendar(weekdays="sat")
    skipping = timetable(days, cron="0 9 * * *").upcoming(NEW_YEAR, 2)
    assert [note for _, note in skipping] == [
        None,
        "after 1 skipped slot: calendar days excludes Saturday",
    ]
    moving = timetable(days, cron="0 9 2 * *", if_excluded="next").upcoming(NEW_YEAR, 2)
    assert [note for _, note in moving] == ["moved from an excluded day", None]
