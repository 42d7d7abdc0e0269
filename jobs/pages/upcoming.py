"""What is due next, and where the coming day and week are crowded."""

from datetime import date, datetime
from heapq import nlargest
from statistics import median

from django.http import HttpResponse
from django.utils.timezone import localtime

from jobs.models import Job
from jobs.pages.charts import Chart, Column, column_chart
from jobs.pages.context import Context, page
from jobs.pages.forecast import MINUTE, Forecast, forecast
from jobs.queries.upcoming import next_runs, soonest
from jobs.schedules.words import counted

DAY, WEEK = 24 * 60, 7 * 24 * 60
SHADES = 5
CROWDED = 1.2  # Times the runs of a typical minute.


def next_up(context: Context, count: int) -> list[tuple[datetime, Job]]:
    """The jobs that are due soonest, each once."""
    # Fetch extra jobs: a calendar may exclude the slot that made a job seem the soonest.
    jobs = context.jobs.only("group", "name").in_bulk(soonest(context.jobs, 3 * count, context.now))
    due = sorted((at, job_id) for job_id, at in next_runs(jobs.values()).items() if at)
    return [(at, jobs[job_id]) for at, job_id in due[:count]]


@page
def upcoming(context: Context) -> HttpResponse:
    coming = forecast(context.actor, context.now)
    first = (context.now - coming.start) // MINUTE + 1
    day, week = range(first, first + DAY), range(first, first + WEEK)
    threshold = max(1, CROWDED * median(coming.minutes[week.start : week.stop]))
    busiest = nlargest(8, week, key=coming.minutes.__getitem__)
    crowded = [minute for minute in busiest if coming.minutes[minute] > threshold]
    causes = {minute: found for minute in crowded if (found := coming.causes_of(minute))}
    jobs = context.jobs.in_bulk([groups[0].job_id for groups in causes.values()])
    return context.show(
        "jobs/upcoming.html",
        next_up=next_up(context, 10),
        in_day=sum(coming.minutes[day.start : day.stop]),
        in_week=sum(coming.minutes[week.start : week.stop]),
        chart=_day_chart(coming, day),
        days=_week_map(coming, week),
        hours=range(24),
        crowded=[
            (
                coming.start + minute * MINUTE,
                coming.minutes[minute],
                jobs.get(groups[0].job_id),
                sum(group.triggers for group in groups) - 1,
            )
            for minute, groups in causes.items()
        ],
    )


def _day_chart(coming: Forecast, day: range) -> Chart:
    columns = []
    for start in range(day.start - day.start % 15, day.stop - 15, 15):
        busiest = max(range(max(start, day.start), start + 15), key=coming.minutes.__getitem__)
        runs, at = coming.minutes[busiest], localtime(coming.start + busiest * MINUTE)
        title = f"{counted(runs, 'run')} at {at:%a %H:%M}"
        label = f"{localtime(coming.start + start * MINUTE):%H:%M}"
        columns.append(Column(label, title, [("planned", runs)] if runs else []))
    return column_chart("The busiest minute of each quarter of an hour", columns)


def _week_map(coming: Forecast, week: range) -> list[tuple[date, list[tuple[str, str]], int]]:
    """Each day in the viewer's zone, its hours' titles and shades, and its total."""
    days: dict[date, list[int]] = {}
    # In quarter hours, because a zone's offset need not be a whole hour.
    for start in range(week.start - week.start % 15, week.stop, 15):
        wall = localtime(coming.start + start * MINUTE)
        runs = sum(coming.minutes[max(start, week.start) : min(start + 15, week.stop)])
        days.setdefault(wall.date(), [0] * 24)[wall.hour] += runs
    # The shades run from a typical hour up, so that a steady load does not hide the peaks.
    counts = sorted(runs for hours in days.values() for runs in hours if runs) or [0]
    usual, most = counts[len(counts) // 4], counts[-1]
    spread = max(most - usual, usual // 4, 1)

    def cell(hour: int, runs: int) -> tuple[str, str]:
        shade = runs and 1 + round((SHADES - 1) * max(0, runs - usual) / spread)
        return f"{counted(runs, 'run')} from {hour:02}:00", f"shade-{shade}"

    return [(day, [*map(cell, range(24), hours)], sum(hours)) for day, hours in days.items()]
