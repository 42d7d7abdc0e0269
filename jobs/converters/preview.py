"""When converted jobs would run, before anything is saved."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from heapq import merge
from itertools import islice

from jobs.schedules import Calendar, CalendarSpec, ClockTrigger, Timetable
from jobs.specs.job import JobSpec


def next_times(
    job: JobSpec, calendars: Mapping[str, CalendarSpec], now: datetime, count: int
) -> list[datetime]:
    """A converted job's next times, as if it were not paused."""

    def chain(name: str | None) -> Iterator[CalendarSpec]:
        while name:
            yield calendars[name]
            name = calendars[name].base

    def times(trigger: ClockTrigger) -> Iterator[datetime]:
        calendar = Calendar(chain(trigger.calendar)) if trigger.calendar else None
        timetable, after = Timetable(trigger, now.replace(microsecond=0), calendar), now
        for _ in range(trigger.max_runs or count):
            if not (following := timetable.next_after(after)):
                return
            yield (after := following)

    active = (each for each in job.triggers if isinstance(each, ClockTrigger) and not each.paused)
    return list(islice(merge(*map(times, active)), count))
