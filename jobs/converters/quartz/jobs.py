"""A Quartz job and its triggers, wherever they were stored, as a job that calls a URL."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from jobs.actions.placeholders import as_text
from jobs.converters.conversion import Conversion, Written, as_name, cause_of, digest, literal
from jobs.converters.quartz.triggers import MILLISECOND, Schedule
from jobs.converters.quartz.zones import iana_zone
from jobs.schedules import ClockTrigger, Timetable, parse_trigger
from jobs.specs.names import DEFAULT_GROUP

DEFAULT = "DEFAULT"
USUAL_PRIORITY, HIGHEST_PRIORITY = 5, 32_000
MOST_CONVERTED_TRIGGERS = 100
NO_URL = "http://needs-an-action.invalid/"  # A reserved name, so the call fails if it is made.


@dataclass(kw_only=True)
class Entry:
    """What a Quartz job and a Quartz trigger share. `reasons` say why the job must be paused."""

    place: str
    name: str
    description: str | None
    data: dict[str, Any]
    reasons: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class Trigger(Entry):
    schedule: Callable[[str], Schedule]  # Given its zone. Raises ValueError if it can't be read.
    zone: str | None = None
    priority: int = USUAL_PRIORITY
    calendar: str | None = None
    paused: bool = False
    next_fire: datetime | None = None


@dataclass(kw_only=True)
class Job(Entry):
    group: str
    job_class: str
    recover: bool
    concurrent: bool = True
    scheduler: str = ""  # Named only where a database has several.
    triggers: list[Trigger] = field(default_factory=list)


def add_jobs(jobs: Sequence[Job], conversion: Conversion) -> None:
    namesakes = Counter(job.name for job in jobs)
    for job in jobs:
        own_group = DEFAULT_GROUP if job.group == DEFAULT else job.group
        group = ".".join(filter(None, (job.scheduler, own_group)))
        collides = conversion.options.group and namesakes[job.name] > 1
        with conversion.entry(job.place):
            _add(job, group, f"{group}.{job.name}" if collides else job.name, conversion)


def _add(job: Job, group: str, name: str, conversion: Conversion) -> None:
    triggers = [written for each in job.triggers for written in _converted(each, job, conversion)]
    if all_paused := bool(triggers) and all(trigger["paused"] for trigger in triggers):
        triggers = [trigger | {"paused": False} for trigger in triggers]  # Only the job is paused.
    if not (url := conversion.options.url_for(job.job_class)):
        job.reasons.append(f"the class {job.job_class} needs an action, or a URL to call")
    priorities = {trigger.priority for trigger in job.triggers} or {USUAL_PRIORITY}
    priority = max(-HIGHEST_PRIORITY, min(max(priorities), HIGHEST_PRIORITY))
    if priorities != {priority}:
        conversion.note(job.place, f"a job has one priority, so all its triggers have {priority}")
    data = _all_data(job, conversion)
    body = {
        "job": literal(job.name),
        "group": literal(job.group),
        "class": literal(job.job_class),
        "data": {key: f"${{{{ params.{_param(key)} }}}}" for key in data},
    }
    about = [f"{t.name}: {t.description}" for t in job.triggers if t.description]
    lines = ["It was paused in Quartz." if all_paused else "", job.description, *about]
    written = {
        "name": name,
        "group": group,
        "description": "\n".join(filter(None, lines)),
        "http": {"method": "POST", "url": url or NO_URL, "json": body},
        "params": _params(data),
        "overlap": "allow" if job.concurrent else "queue",
        "recover": job.recover,
        "priority": priority,
        "paused": all_paused,
    }
    if len(triggers) > MOST_CONVERTED_TRIGGERS:
        conversion.note(
            job.place, f"it is split into jobs of {MOST_CONVERTED_TRIGGERS} triggers each"
        )
        if not job.concurrent:
            job.reasons.append("its parts could overlap; put them in a pool of 1")
    for first in range(0, len(triggers) or 1, MOST_CONVERTED_TRIGGERS):
        part = {"triggers": triggers[first : first + MOST_CONVERTED_TRIGGERS]}
        conversion.add(job.place, written | part, job.reasons)


def _converted(trigger: Trigger, job: Job, conversion: Conversion) -> list[Written]:
    zone = conversion.options.timezone
    try:
        zone = iana_zone(trigger.zone) if trigger.zone else zone
    except ValueError as error:
        trigger.reasons.append(str(error))
    shared = {
        "name": as_name(trigger.name),
        "params": _params(trigger.data),
        "calendar": trigger.calendar,
        "paused": trigger.paused,
    }
    try:
        schedule = trigger.schedule(zone)
        written = [timing | shared for timing in schedule.triggers()]
        specs = [spec for spec in map(parse_trigger, written) if isinstance(spec, ClockTrigger)]
    except (ValueError, OverflowError) as error:
        conversion.leave_out(trigger.place, cause_of(error))
        job.reasons.append(f"its trigger {trigger.name} is left out: {cause_of(error)}")
        return []
    job.reasons += [f"trigger {trigger.name}: {why}" for why in trigger.reasons + schedule.reasons]
    timetables = [Timetable(spec, conversion.now) for spec in specs]
    if not any(timetable.next_after(conversion.now) for timetable in timetables):
        schedule.notes.append("all of its times have passed, so it will not run")
    elif (due := trigger.next_fire) and due < conversion.now:
        schedule.notes.append(f"the run due at {due.isoformat()} will not be made up for")
    elif due and not any(each.next_after(due - MILLISECOND) == due for each in timetables):
        schedule.notes.append(f"it will not run at Quartz's next time, {due.isoformat()}")
    for note in schedule.notes:
        conversion.note(trigger.place, note)
    return written


def _all_data(job: Job, conversion: Conversion) -> dict[str, Any]:
    """The job's data, and a blank for each key that only its triggers have."""
    keys = sorted({key for trigger in job.triggers for key in trigger.data} - job.data.keys())
    if partial := [key for key in keys if any(key not in t.data for t in job.triggers)]:
        conversion.note(job.place, f"{', '.join(partial)}: sent empty by triggers with no value")
    values = [value for entry in (job, *job.triggers) for value in entry.data.values()]
    if not all(isinstance(value, str) for value in values):
        conversion.note(job.place, "the numbers, flags and nulls in its data are sent as text")
    return dict.fromkeys(keys, "") | job.data


def _params(data: dict[str, Any]) -> dict[str, Any]:
    return {_param(key): as_text(value) for key, value in data.items()}


def _param(key: str) -> str:
    """A param is named like a variable. The call still sends the key as Quartz had it."""
    if key.isascii() and key.isidentifier():
        return key
    return f"{re.sub(r'[^A-Za-z0-9]', '_', key).lstrip('0123456789')}_{digest(key)}"
