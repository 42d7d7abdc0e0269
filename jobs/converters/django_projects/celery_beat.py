"""The periodic tasks of django-celery-beat."""

import json
from datetime import datetime, timedelta
from math import ceil
from typing import Any, Literal

from pydantic import BaseModel, PositiveInt

from jobs.converters.conversion import OVERDUE, Conversion, Written
from jobs.converters.django_projects.cron import from_celery
from jobs.converters.django_projects.dump import Dump

APP = "django_celery_beat"
KINDS = ("interval", "crontab", "solar", "clocked")
ROUTING = ("queue", "exchange", "routing_key", "priority")
UNKNOWN_FUNCTION = "module.function"
SECOND, MILLISECOND = timedelta(seconds=1), timedelta(milliseconds=1)


class PeriodicTask(BaseModel):  # type: ignore[no-redef]  # mypy gives it a **kwargs too.
    name: str
    task: str
    args: str | None = None
    kwargs: str | None = None
    headers: str | None = None
    description: str = ""
    enabled: bool = True
    one_off: bool = False
    start_time: str | None = None
    expires: str | None = None
    expire_seconds: int | None = None
    last_run_at: str | None = None
    date_changed: str | None = None
    total_run_count: int = 0


class Interval(BaseModel):
    every: PositiveInt
    period: Literal["days", "hours", "minutes", "seconds", "microseconds"]


class Crontab(BaseModel):
    minute: str
    hour: str
    day_of_month: str
    month_of_year: str
    day_of_week: str
    timezone: str | None = None


class Clocked(BaseModel):
    clocked_time: str


def read(source: bytes | str, conversion: Conversion) -> None:
    dump = Dump(source, conversion, APP)
    schedules = {
        (kind, str(row.pk)): row.fields
        for kind in KINDS
        for row in dump.rows(f"{APP}.{kind}schedule")
    }
    conversion.note("", "a task's name is taken to be its module and function, as by default")
    for row in dump.rows(f"{APP}.periodictask"):
        with conversion.entry(place := f"periodic task {row.pk} ({row.fields.get('name')})"):
            task = PeriodicTask.model_validate(row.fields)
            if task.task.startswith("celery."):
                raise ValueError(f"{task.task} is Celery's own, and is not needed without it")
            if not (kind := next((k for k in KINDS if row.fields.get(k) is not None), None)):
                raise ValueError("it has no schedule")
            if kind == "solar":
                raise ValueError("it follows the sun, and Tickwell has no solar trigger")
            if not (schedule := schedules.get((kind, str(row.fields[kind])))):
                raise ValueError(f"its {kind} schedule is not in the dump; dump all of {APP}")
            _Entry(place, task, dump, conversion).add(kind, schedule)
            dropped = [name for name in ROUTING if row.fields.get(name) not in (None, "")]
            if dropped := dropped + ["headers"] * (task.headers not in (None, "", "{}")):
                conversion.note(place, f"it runs in the app without its {', '.join(dropped)}")


class _Entry:
    def __init__(self, place: str, task: PeriodicTask, dump: Dump, conversion: Conversion) -> None:
        self.place, self.task, self.dump, self.conversion = place, task, dump, conversion
        self.start, self.reasons = dump.time(task.start_time), list[str]()

    def add(self, kind: str, schedule: Written) -> None:
        task = self.task
        timing = {"interval": self._interval, "crontab": self._crontab, "clocked": self._clocked}
        trigger = {"timezone": self.conversion.options.timezone} | timing[kind](schedule)
        if expiry := self.dump.time(task.expires):
            trigger["ends_at"] = expiry - MILLISECOND
            if expiry <= self.conversion.now:
                self.reasons.append("it has expired")
                trigger["starts_at"] = None  # It may be after the end, which would be refused.
        if task.expire_seconds:
            trigger |= {"misfire": "skip", "misfire_threshold": task.expire_seconds * SECOND}
        if task.one_off and kind != "clocked":
            trigger["max_runs"] = 1
        if task.one_off and task.total_run_count:
            self.reasons = ["it is a one-off that has run"]
        if not task.enabled:
            self.reasons = []  # What follows is still said, as it must be mended before a resume.
        args = self._parsed("args", task.args, list)
        kwargs = self._parsed("kwargs", task.kwargs, dict)
        job = {
            "name": task.name,
            "description": task.description,
            "python": self.dump.call(self._function(), args, kwargs),
            "triggers": [trigger],
            "overlap": "allow",
            "paused": not task.enabled,
        }
        self.conversion.add(self.place, job, self.reasons)

    def _function(self) -> str:
        name = self.task.task
        if "." in name and all(part.isidentifier() for part in name.split(".")):
            return name
        self.reasons.append(f"set `function` to that of the task that is named {name}")
        return UNKNOWN_FUNCTION

    def _parsed(self, name: str, text: str | None, kind: type) -> Any:
        def check(item: Written) -> Written:
            if item.keys() == {"__type__", "__value__"}:  # How Celery writes a date or a Decimal.
                self.reasons.append(f"its {name} hold a {item['__type__']}; write it as text")
            return item

        try:
            value = json.loads(text or "null", object_hook=check)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"its {name} are not JSON: {error}") from None
        if not isinstance(value, kind | None):
            raise ValueError(f"its {name} are not a JSON {'list' if kind is list else 'object'}")
        return value or kind()

    def _interval(self, fields: Written) -> Written:
        """Celery counts real time from the last run, so its days are 24 hours."""
        interval = Interval.model_validate(fields)
        length = timedelta(**{interval.period: interval.every})
        seconds = ceil(length / SECOND)
        if length % SECOND:
            self.reasons.append(f"its interval of {length / SECOND:g} s is rounded to {seconds} s")
        return {"every": f"{seconds}s", "starts_at": self._first_time(seconds * SECOND)}

    def _first_time(self, interval: timedelta) -> datetime | None:
        if last := self.dump.time(self.task.last_run_at):
            return max(last + interval, self.start or last)
        changed = self.dump.time(self.task.date_changed)
        return self.start or (changed and changed + interval)

    def _crontab(self, fields: Written) -> Written:
        row = Crontab.model_validate(fields)
        words = (row.minute, row.hour, row.day_of_month, row.month_of_year, row.day_of_week)
        zone = row.timezone or self.conversion.options.timezone
        return from_celery(words) | {"timezone": zone, "starts_at": self.start}

    def _clocked(self, fields: Written) -> Written:
        if not (at := self.dump.time(Clocked.model_validate(fields).clocked_time)):
            raise ValueError("its clocked schedule has no time")
        if (at := max(at, self.start or at)) <= self.conversion.now:
            self.reasons.append(OVERDUE)
        return {"at": at}
