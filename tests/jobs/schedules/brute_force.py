"""Cron by the plainest means: look at the clock at every minute, and ask whether it matches.

A random field is made together with its meaning, so nothing here depends on the real parser.
"""

from calendar import monthrange
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache

from jobs.schedules.instants import zone_named

MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)
MONTH_NAMES = ["jan", "Feb", "MAR", "apr", "may", "jun", "JUL", "aug", "sep", "oct", "nov", "dec"]
DAY_NAMES = ["sun", "Mon", "TUE", "WED", "thu", "fri", "sat"]

# Dates on which the clocks change: by an hour, by half an hour or two, at midnight, by a whole day.
CHANGES = [
    (zone, datetime.fromisoformat(day).replace(tzinfo=UTC))
    for zone, days in {
        "UTC": ["2028-02-29"],
        "Asia/Kathmandu": ["2027-12-31"],
        "Europe/Berlin": ["2027-03-28", "2027-10-31"],
        "Europe/Dublin": ["2027-03-28", "2027-10-31"],
        "America/New_York": ["2027-03-14", "2027-11-07"],
        "America/Santiago": ["2027-04-04", "2027-09-05"],
        "America/Havana": ["2027-03-14", "2027-11-07"],
        "America/Nuuk": ["2027-03-28", "2027-10-31"],
        "Africa/Cairo": ["2027-04-30", "2027-10-29"],
        "Australia/Lord_Howe": ["2027-04-04", "2027-10-03"],
        "Antarctica/Troll": ["2027-03-28", "2027-10-31"],
        "Pacific/Apia": ["2011-12-30"],
    }.items()
    for day in days
]


@cache
def clock_readings(zone, start, end):
    """For each real minute: the instant, the wall time, its pass, and any minutes jumped over."""
    readings, previous = [], None
    for minute in range((end - start) // MINUTE + 1):
        local = (start + minute * MINUTE).astimezone(zone_named(zone))
        wall = local.replace(tzinfo=None)
        twice = local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset()
        which = ("second" if local.fold else "first") if twice else None
        gap = range(1, (wall - previous) // MINUTE) if previous else ()
        readings.append((start + minute * MINUTE, wall, which, [wall - n * MINUTE for n in gap]))
        previous = wall
    return readings


@dataclass
class Expression:
    text: str
    seconds: set
    minutes: set
    hours: set
    allows: object
    real_time: bool

    def matches(self, wall):
        return wall.minute in self.minutes and wall.hour in self.hours and self.allows(wall.date())

    def instants(self, zone, start, end, gap=None, repeat=None):
        gap = gap or ("skip" if self.real_time else "run")
        repeat = repeat or ("both" if self.real_time else "first")
        found = set()
        for instant, wall, which, jumped in clock_readings(zone, start, end):
            if gap == "run" and any(map(self.matches, jumped)):
                found.add(instant)
            if self.matches(wall) and (which is None or repeat in (which, "both")):
                found.update(instant + timedelta(seconds=second) for second in self.seconds)
        return sorted(instant for instant in found if start < instant <= end)


def random_field(random, dialect, low, high, names=(), star=0.3):
    if random.random() < star:
        return "*", set(range(low, high + 1))
    texts, values = [], set()
    for _ in range(random.choice([1, 1, 2, 3])):
        a, b = random.randint(low, high), random.randint(low, high)
        a, b = (a, b) if dialect == "quartz" else sorted((a, b))
        step = random.randint(2, max(2, high // 2))
        between = [*range(a, b + 1)] if a <= b else [*range(a, high + 1), *range(low, b + 1)]
        text, meaning = random.choice(
            [
                (names[a - low] if a - low < len(names) else f"{a:02}", [a]),
                (f"{a}-{b}", between),
                (f"{a}-{b}/{step}", between[::step]),
                (f"{a}/{step}", range(a, high + 1, step)),
                (f"*/{step}", range(low, high + 1, step)),
            ]
        )
        texts.append(text)
        values.update(meaning)
    return ",".join(texts), values


def month_of(day):
    return [day.replace(day=n + 1) for n in range(monthrange(day.year, day.month)[1])]


def nearest_weekday(day, number):
    if not 1 <= number <= len(month_of(day)):
        return None
    return min((d for d in month_of(day) if d.weekday() < 5), key=lambda d: abs(d.day - number))


def random_day_of_month(random, dialect, star):
    n = random.randint(1, 30)
    specials = [
        ("L", lambda day: day == month_of(day)[-1]),
        ("lw", lambda day: day == nearest_weekday(day, len(month_of(day)))),
        (f"L-{n}", lambda day: day.day == len(month_of(day)) - n),
        (f"{n + 1}W", lambda day: day == nearest_weekday(day, n + 1)),
        ("1W", lambda day: day == nearest_weekday(day, 1)),
        (f"L-{n}W", lambda day: day == nearest_weekday(day, len(month_of(day)) - n)),
    ][: {"unix": 2, "spring": 5, "quartz": 6}[dialect]]
    if random.random() < (1 - star) / 2:
        return random.choice(specials)
    text, values = random_field(random, dialect, 1, 31, star=star)
    return text, lambda day: day.day in values


def random_weekday(random, dialect, star):
    sunday = 1 if dialect == "quartz" else 0
    number, nth = random.randint(1, 7), random.randint(1, 5)

    def alike(day):
        return [d for d in month_of(day) if d.isoweekday() % 7 == (number - sunday) % 7]

    if random.random() < (1 - star) / 2:
        last = (f"{number}L", lambda day: day == alike(day)[-1])
        return random.choice(
            [last, (f"{number}#{nth}", lambda day: [day] == alike(day)[nth - 1 : nth])]
        )
    low, names = {"unix": (0, DAY_NAMES), "spring": (1, DAY_NAMES[1:]), "quartz": (1, DAY_NAMES)}[
        dialect
    ]
    text, values = random_field(random, dialect, low, 7, names, star)
    if dialect == "spring" and "7-7" in text:  # a range from 7 starts at the Sunday before
        return random_weekday(random, dialect, star)
    return text, lambda day: day.isoweekday() % 7 in {(value - sunday) % 7 for value in values}


def random_expression(random, dialect, every_day):
    """`every_day` is the chance that a date field is a star."""
    second, seconds = random_field(random, dialect, 0, 59, star=0)
    if dialect == "unix" or len(seconds) > 4:
        second, seconds = "0", {0}
    minute, minutes = random_field(random, dialect, 0, 59, star=0.05)
    hour, hours = random_field(random, dialect, 0, 23)
    if random.random() < 0.4:
        hours = set(random.sample([23, 0, 1, 2, 3], 2))
        hour = ",".join(map(str, hours))
    day, by_number = random_day_of_month(random, dialect, every_day)
    weekday, by_weekday = random_weekday(random, dialect, every_day)
    month, months = random_field(random, dialect, 1, 12, MONTH_NAMES, every_day)
    if dialect == "quartz" and random.random() < 0.5:
        day, by_number = "?", lambda _: True
    elif dialect == "quartz":
        weekday, by_weekday = "?", lambda _: True
    combine = any if dialect == "unix" and "*" not in (day[0], weekday[0]) else all

    @cache
    def allows(date):
        return date.month in months and combine([by_number(date), by_weekday(date)])

    fields = [second, minute, hour, day, month, weekday][dialect == "unix" :]
    real_time = minute.startswith("*") or hour.startswith("*")
    return Expression(" ".join(fields), seconds, minutes, hours, allows, real_time)
