"""Unix expressions in UTC, beside croniter's own reading of the same text.

The product parses expressions itself, and gives croniter only lists of numbers to step through
dates. So this is a second opinion on the grammar, on the two day fields and on times of day.
"""

from datetime import datetime, timedelta
from itertools import islice
from random import Random

import pytest
from croniter import CroniterBadDateError, croniter

from jobs.schedules import cron_instants
from tests.jobs.schedules.building import NEW_YEAR

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
WEEKDAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"]
MACROS = ["@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually"]

REFUSED = "refused"
# By the day, month and weekday fields: our first three days after New Year 2027, and croniter's.
KNOWN_DIFFERENCES = {
    # crontab(5) says that a range is inclusive. croniter's `_expand` takes one whose ends are
    # equal for the whole field.
    "5-5 * *": ("01-05 02-05 03-05", "01-02 01-03 01-04"),
    # crontab(5) says that either day field may match. With #, croniter's `_calc_next` needs both.
    "13 * fri#2": ("01-08 01-13 02-12", "08-13 10-13 04-13"),
    # A step with no end runs to the field's highest value. In crontab(5) that is 7, a Sunday, and
    # in croniter's `RANGES` it is 6.
    "* * 5/2": ("01-03 01-08 01-10", "01-08 01-15 01-22"),
    # Forms that crontab(5) does not have. docs/schedules.md says which of them we take.
    "* * 5L": ("01-29 02-26 03-26", REFUSED),
    "LW * *": ("01-29 02-26 03-31", REFUSED),
    "* * mon,fri#2": ("01-04 01-08 01-11", REFUSED),
    "* * L5": (REFUSED, "01-29 02-26 03-26"),
    "15W * *": (REFUSED, "01-15 02-15 03-15"),
    "* * fri-mon": (REFUSED, "01-02 01-03 01-04"),
}


def ours(expression, after, count):
    return list(islice(cron_instants(expression, "unix", "UTC", after), count))


def croniters(expression, after, count):
    # The flag asks for Vixie cron's rule, which is ours: if a day field starts with *, both count.
    times = croniter(expression, after, implement_cron_bug=True, max_years_between_matches=400)
    try:
        return [times.get_next(datetime) for _ in range(count)]
    except CroniterBadDateError:
        return []


def random_field(random, low, high, names=()):
    """Any form but those of KNOWN_DIFFERENCES."""

    def word(number):
        is_named = number - low < len(names) and random.random() < 0.3
        return random.choice([str.lower, str.upper])(names[number - low]) if is_named else number

    def item():
        first, last = sorted(random.sample(range(low, high + 1), 2))
        span, step = f"{word(first)}-{word(last)}", random.randint(1, high)
        forms = [f"{word(first)}", f"{word(last)}", span, f"{span}/{step}"]
        return random.choice(forms if names is WEEKDAYS else [*forms, f"{word(first)}/{step}"])

    listed = ",".join(item() for _ in range(random.randint(1, 3)))
    return random.choice(["*", f"*/{random.randint(1, high)}", listed, listed])


def random_expression(random):
    day, weekday = random_field(random, 1, 31), random_field(random, 0, 7, WEEKDAYS)
    if (special := random.random()) < 0.1:
        day = "L"
    elif special < 0.2:
        day, weekday = "*", f"{random.choice(WEEKDAYS)}#{random.randint(1, 5)}"
    minute, hour = random_field(random, 0, 59), random_field(random, 0, 23)
    if random.random() < 0.5:  # Once a day, so that the next few times reach other months.
        minute, hour = random.randrange(60), random.randrange(24)
    return f"{minute} {hour} {day} {random_field(random, 1, 12, MONTHS)} {weekday}"


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions_give_the_same_next_times(seed):
    random = Random(seed)
    for expression in [*MACROS, *(random_expression(random) for _ in range(250))]:
        after = NEW_YEAR + timedelta(seconds=random.randrange(8 * 366 * 86_400))
        assert ours(expression, after, 8) == croniters(expression, after, 8), (expression, after)


@pytest.mark.parametrize(("fields", "expected"), KNOWN_DIFFERENCES.items())
def test_the_known_differences_are_as_stated(fields, expected):
    def days(reading):
        try:
            return " ".join(f"{at:%m-%d}" for at in reading(f"0 0 {fields}", NEW_YEAR, 3))
        except ValueError:  # croniter's errors are of this kind too.
            return REFUSED

    assert (days(ours), days(croniters)) == expected
