"""Random schedules, compared with plain walks over every minute or every day."""

from datetime import UTC, datetime, time, timedelta
from itertools import takewhile
from random import Random

import pytest

from jobs.schedules import cron_instants
from jobs.schedules.instants import zone_named
from tests.jobs.schedules.brute_force import CHANGES, DAY, random_expression
from tests.jobs.schedules.building import NEW_YEAR, calendar, timetable, walk

DIALECTS = ["unix", "spring", "quartz"]
every_change = pytest.mark.parametrize(
    ("zone", "change"), CHANGES, ids=lambda value: str(value)[:19]
)


def assert_every_view_agrees(table, expected, start, end, random):
    assert walk(table, start, end) == expected
    for _ in range(3):
        points = [start + (end - start) * random.random() for _ in range(2)] + expected[:40:13]
        after, until = sorted(random.sample(points, 2))
        inside = [at for at in expected if after < at <= until]
        assert table.count(after, until) == len(inside)
        assert table.latest(after, until, 7) == inside[-7:]
        assert not inside or table.next_after(after) == inside[0]


def possible_expression(random, dialect, every_day):
    while True:
        expression = random_expression(random, dialect, every_day)
        if any(expression.allows(NEW_YEAR.date() + n * DAY) for n in range(366)):
            return expression


@every_change
@pytest.mark.parametrize("dialect", DIALECTS)
def test_cron_agrees_with_watching_the_clock_across_a_change(dialect, zone, change):
    random, start, end = Random(f"{dialect}{zone}{change}"), change - DAY, change + DAY
    for _ in range(8):
        expression = possible_expression(random, dialect, every_day=0.9)
        gap = random.choice([None, None, "run", "skip"])
        repeat = random.choice([None, None, "first", "second", "both"])
        table = timetable(
            cron=expression.text, dialect=dialect, timezone=zone, dst_gap=gap, dst_repeat=repeat
        )
        expected = expression.instants(zone, start, end, gap, repeat)
        assert_every_view_agrees(table, expected, start, end, random)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_cron_agrees_with_asking_every_day_of_two_years(dialect):
    random, end = Random(dialect), NEW_YEAR + 731 * DAY
    for _ in range(80):
        expression = random_expression(random, dialect, every_day=0.3)
        noon = ["0", "0", "12"][dialect == "unix" :]
        text = " ".join(noon + expression.text.split()[-3:])
        found = takewhile(end.__gt__, cron_instants(text, dialect, "UTC", NEW_YEAR))
        days = (NEW_YEAR.date() + n * DAY for n in range(731))
        assert [at.date() for at in found] == list(filter(expression.allows, days)), text


@every_change
def test_a_fixed_interval_is_plain_arithmetic_across_a_change(zone, change):
    random, start, end = Random(f"{zone}{change}"), change - 2 * DAY, change + 2 * DAY
    for seconds in (random.randint(600, 4000), 3600, random.randint(4000, 200_000)):
        anchor, step = start + DAY * random.random(), timedelta(seconds=seconds)
        expected = [anchor + n * step for n in range(1, (end - anchor) // step + 1)]
        table = timetable(every=f"{seconds}s", timezone=zone, anchor=anchor)
        assert_every_view_agrees(table, expected, start, end, random)


def random_calendar(random):
    rules = {
        "weekdays": random.sample(["mon", "thu", "fri", "sat", "sun"], 2),
        "days_of_month": [random.randint(1, 31), -1],
        "between": random.choice(["22:00-02:30", "01:30-09:00", "12:00-24:00"]),
        "cron": random.choice(["*/2 0-3 * * *", "* * * * sun", "0 * 2,23 * * *"]),
    }
    chosen = random.sample(sorted(rules), 2)
    zone = random.choice([None, None, "Asia/Tokyo", "Europe/Berlin"])
    return calendar(zone, **{key: rules[key] for key in chosen})


@every_change
def test_each_slot_runs_or_is_in_one_skipped_stretch(zone, change):
    random, start, end = Random(f"{zone}{change}"), change - 2 * DAY, change + 2 * DAY
    for trigger in ({"cron": "15,30 0-3,12,23 * * *"}, {"every": "47m"}, {"every": "1 day"}) * 2:
        days, settings = random_calendar(random), {"timezone": zone, "ends_at": end, **trigger}
        slots = walk(timetable(anchor=start, **settings), start, end)
        table = timetable(days, anchor=start, **settings)
        running = [at for at in slots if not days.why_all_excluded([at], zone)]
        assert_every_view_agrees(table, running, start, end, random)

        after, accounted = start, []
        while entry := table.entry_after(after):
            covered = [at for at in slots if entry.first <= at <= entry.last]
            assert len(covered) == entry.count
            assert {at in running for at in covered} == {entry.excluded is None}
            assert (
                entry.excluded is None
                or slots.index(entry.last) == len(slots) - 1
                or (slots[slots.index(entry.last) + 1] in running)
            )
            after, accounted = entry.last, accounted + covered
        assert accounted == slots


# Apia has no 30 December 2011 to try.
@pytest.mark.parametrize(
    ("zone", "change"), [c for c in CHANGES if c[0] != "Pacific/Apia"], ids=str
)
@pytest.mark.parametrize(("if_excluded", "step"), [("next", DAY), ("previous", -DAY)])
def test_a_moved_slot_lands_where_trying_day_after_day_would(zone, change, if_excluded, step):
    random, start, end = Random(f"{zone}{change}"), change - 10 * DAY, change + 10 * DAY
    for _ in range(3):
        weekdays = random.sample(["mon", "tue", "wed", "thu", "fri", "sat", "sun"], 3)
        days = calendar(random.choice([None, "Asia/Tokyo"]), weekdays=weekdays)
        hours, expected = random.sample(range(5, 22), 2), set()
        for date in (change.date() + n * DAY for n in range(-20, 20)):
            for hour in hours if date.day % 3 == 1 else ():
                wall = datetime.combine(date, time(hour), zone_named(zone))
                while days.why_all_excluded([wall.astimezone(UTC)], zone):
                    wall += step
                expected.add(wall.astimezone(UTC))
        cron = f"0 {hours[0]},{hours[1]} */3 * *"
        table = timetable(days, cron=cron, timezone=zone, if_excluded=if_excluded)
        inside = sorted(at for at in expected if start < at <= end)
        assert_every_view_agrees(table, inside, start, end, random)
