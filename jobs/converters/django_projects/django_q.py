"""The schedules of django-q2, and of django-q before it."""

import ast
import shlex
import warnings
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import BaseModel

from jobs.actions.placeholders import OPENING
from jobs.converters.conversion import OVERDUE, Conversion, Written
from jobs.converters.django_projects.cron import from_croniter
from jobs.converters.django_projects.dump import Dump
from jobs.converters.months import sliding_days
from jobs.schedules.instants import zone_named

SCHEDULES = "django_q.schedule"
ONCE, MINUTES, YEARLY, CRON = "O", "I", "Y", "C"
INTERVALS = {"H": "1h", "D": "1d", "W": "1 week", "BW": "2 weeks"}
MONTHS = {"M": 1, "BM": 2, "Q": 3, YEARLY: 12}
CALL_COMMAND = "django.core.management.call_command"
# django-q takes these out of the keyword arguments, unless q_options has the same one.
OPTIONS = (
    *("hook", "save", "sync", "cached", "ack_failure", "iter_count", "iter_cached", "chain"),
    *("broker", "timeout"),
)
UNREADABLE = (SyntaxError, ValueError, TypeError, MemoryError, RecursionError)


class Schedule(BaseModel):  # type: ignore[no-redef]  # mypy gives it a **kwargs too.
    name: str | None = None
    func: str
    hook: str | None = None
    args: str | None = None
    kwargs: str | None = None
    schedule_type: str
    minutes: int | None = None
    repeats: int = -1
    next_run: str | None
    cron: str | None = None
    cluster: str | None = None
    intended_date_kwarg: str | None = None


def read(source: bytes | str, conversion: Conversion) -> None:
    dump = Dump(source, conversion, SCHEDULES)
    if queued := len(dump.rows("django_q.ormq")):
        conversion.note("", f"queued tasks ({queued:,}) stay behind; let django-q finish them")
    for row in dump.rows(SCHEDULES):
        label = row.fields.get("name") or row.fields.get("func")
        with conversion.entry(place := f"schedule {row.pk} ({label})"):
            _Entry(place, Schedule.model_validate(row.fields), dump, conversion).add()


class _Entry:
    def __init__(self, place: str, row: Schedule, dump: Dump, conversion: Conversion) -> None:
        self.place, self.row, self.dump, self.conversion = place, row, dump, conversion
        self.zone, self.reasons = conversion.options.timezone, list[str]()

    def add(self) -> None:
        row = self.row
        if not (start := self.dump.time(row.next_run)):
            raise ValueError("it has no next run, so django-q never runs it")
        job = {
            "name": row.name or row.func,
            "triggers": [{"timezone": self.zone} | timing for timing in self._timings(start)],
            "overlap": "allow",
            "paused": row.repeats == 0,
        }
        self.conversion.add(self.place, job | self._work(), self.reasons)
        if row.cluster:
            self._note(f"it ran in the cluster {row.cluster}; give it labels to choose its nodes")

    def _note(self, text: str) -> None:
        self.conversion.note(self.place, text)

    def _timings(self, start: datetime) -> Iterator[Written]:
        row, kind = self.row, self.row.schedule_type
        count = {"max_runs": row.repeats} if row.repeats > 0 else {}
        if kind == ONCE:
            if row.repeats and start <= self.conversion.now:
                self.reasons.append(OVERDUE)
            yield {"at": start}
        elif kind == CRON:
            yield from_croniter(row.cron or "") | count | {"starts_at": start}
        elif kind in MONTHS or kind in INTERVALS or kind == MINUTES:
            self.conversion.note(
                "", "intervals make up for missed runs; with catch_up off, set misfire: run_once"
            )
            every = INTERVALS.get(kind, f"{row.minutes or 1}m")
            steady = [{"every": every, "starts_at": start} | count]
            for timing in self._by_months(start) if kind in MONTHS else steady:
                yield timing | {"misfire": "run_all"}
        else:
            raise ValueError(f"{kind!r} is not a type of schedule")

    def _by_months(self, start: datetime) -> Iterator[Written]:
        """django-q adds months to the date in UTC. It then keeps the local time, but not yearly."""
        months, repeats = MONTHS[self.row.schedule_type], self.row.repeats
        zone = "UTC" if self.row.schedule_type == YEARLY else self.zone
        wall = start.astimezone(zone_named(zone))
        days = {wall.day} | {wall.replace(month=month).astimezone(UTC).day for month in (1, 7)}
        slides = list(sliding_days(wall, months))
        if len(days) > 1 and max(days) > 28:
            self._note(f"it keeps day {wall.day}, where django-q, which counts in UTC, slid off it")
            slides = slides[:1]
        slides = [slide for slide in slides if repeats <= 0 or slide.turn < repeats]
        if len(slides) > 1:
            self._note("as in django-q, its day stays earlier after a short month")
        for slide, following in zip(slides, [*slides[1:], None], strict=True):
            timing: Written = {"every": f"{months} months", "starts_at": slide.at, "timezone": zone}
            if following:
                timing["ends_at"] = following.at - timedelta(seconds=1)
            elif repeats > 0:
                timing["max_runs"] = repeats - slide.turn
            yield timing

    def _work(self) -> Written:
        row = self.row
        args, kwargs = _arguments(row.args), _keywords(row.kwargs)
        if kwargs is None:
            self.reasons.append("its kwargs are not plain values, so django-q called it with none")
            kwargs = {}
        if not isinstance(options := kwargs.pop("q_options", {}), dict):
            raise ValueError("its q_options are not a dict")
        kwargs.pop("task_name", None)
        options = ({"hook": row.hook} if row.hook else {}) | options
        options |= {key: kwargs.pop(key) for key in OPTIONS if key in kwargs and key not in options}
        if hook := options.get("hook"):
            self.reasons.append(f"its hook {hook} is not called; make that a job with `after`")
        call = self.dump.call(row.func, args, kwargs)
        if row.intended_date_kwarg:
            call["kwargs"][row.intended_date_kwarg] = "${{ run.scheduled_for }}"
        is_plain = args and all(isinstance(arg, str) and OPENING not in arg for arg in args)
        if row.func == CALL_COMMAND and is_plain and not call["kwargs"]:
            call = {"app": call["app"], "manage": shlex.join(args)}
        return {"python": call} | ({"timeout": f"{t}s"} if (t := options.get("timeout")) else {})


def _parse(text: str) -> ast.expr:
    with warnings.catch_warnings(action="ignore"):  # Such as for a backslash in a string.
        return ast.parse(text.strip(), mode="eval").body


def _arguments(text: str | None) -> tuple[Any, ...]:
    try:
        value = ast.literal_eval(_parse(text)) if text else ()
    except UNREADABLE:
        raise ValueError("its args are not plain values, so django-q can't run it either") from None
    return value if isinstance(value, tuple) else (value,)


def _keywords(text: str | None) -> dict[Any, Any] | None:
    """From a dict, or from `a=1, b=2`. None if it is neither."""
    with suppress(*UNREADABLE):
        if isinstance(value := ast.literal_eval(_parse(text or "{}")), dict):
            return value
    with suppress(*UNREADABLE):
        if isinstance(call := _parse(f"f({text})"), ast.Call) and not call.args:
            return {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    return None
