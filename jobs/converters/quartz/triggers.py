"""Quartz's four kinds of schedule, each as the triggers that fire at the same times."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from jobs.converters.conversion import Written
from jobs.converters.months import sliding_days
from jobs.schedules.instants import zone_named
from jobs.schedules.masks import DAY
from jobs.schedules.words import clock

QUARTZ_WEEKDAYS = dict(enumerate(("sun", "mon", "tue", "wed", "thu", "fri", "sat"), start=1))
SECONDS = {"SECOND": 1, "MINUTE": 60, "HOUR": 3600}
MONTHS_IN_UNIT = {"MONTH": 1, "YEAR": 12}
MILLISECOND = timedelta(milliseconds=1)
ENDLESS = -1
IGNORE_MISFIRES, SMART = -1, 0


@dataclass(kw_only=True)
class Schedule(ABC):
    """A Quartz schedule. With no `start`, it began whenever the application did.

    `triggers()` adds to `notes` what will differ, and to `reasons` why the job must be paused.
    """

    zone: str
    start: datetime | None = None
    end: datetime | None = None
    misfire_code: int = SMART
    notes: list[str] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)

    def triggers(self) -> list[Written]:
        policy = self._misfire_policies().get(self.misfire_code)
        if self.misfire_code == IGNORE_MISFIRES:
            misfire: Written = {"misfire": "run_all", "misfire_limit": 10_000}
        elif policy:
            misfire = {"misfire": policy}
        else:
            raise ValueError(f"{self.misfire_code} is not a misfire instruction for its type")
        return [timing | misfire | {"timezone": self.zone} for timing in self._timings()]

    def _misfire_policies(self) -> dict[int, str]:
        return {SMART: "run_once", 1: "run_once", 2: "skip"}

    @abstractmethod
    def _timings(self) -> Iterator[Written]: ...

    def _whole_second_bounds(self) -> Written:
        return {"starts_at": self.start and self.start.replace(microsecond=0), "ends_at": self.end}

    def _every(self, every: str) -> Written:
        """An `every` trigger. Quartz's never fires at its end time, but `ends_at` is inclusive."""
        if not self.start:
            self.notes.append(
                "it started with the application; now it starts one interval from now"
            )
        end = self.end and self.end - MILLISECOND
        return {"every": every, "starts_at": self.start, "ends_at": end}


@dataclass(kw_only=True)
class Cron(Schedule):
    expression: str

    def _timings(self) -> Iterator[Written]:
        yield {"cron": self.expression, "dialect": "quartz"} | self._whole_second_bounds()


@dataclass(kw_only=True)
class Simple(Schedule):
    repeats: int
    milliseconds: int

    def _misfire_policies(self) -> dict[int, str]:
        smart = "skip" if self.repeats == ENDLESS else "run_once"
        return {SMART: smart, 1: "run_once", 2: "run_once", 3: "run_once", 4: "skip", 5: "skip"}

    def _timings(self) -> Iterator[Written]:
        if not self.repeats:
            if not self.start:
                raise ValueError("it ran once as the application started, which a cluster doesn't")
            yield {"at": self.start}
            return
        if self.milliseconds <= 0 or self.repeats < ENDLESS:
            raise ValueError("it needs a repeat interval over 0 and a repeat count from -1 up")
        seconds = -(-self.milliseconds // 1000)
        if self.milliseconds % 1000:
            self.reasons.append(f"its interval of {self.milliseconds} ms is rounded to {seconds} s")
        if self.misfire_code in (2, 3):
            self.notes.append(
                "after a misfire it keeps its times, where Quartz started them afresh"
            )
        timing = self._every(f"{seconds}s")
        if self.repeats == ENDLESS:
            yield timing
        elif not self.start:
            yield timing | {"max_runs": self.repeats + 1}
        else:  # Quartz counts slots from the start, also those that passed or were excluded.
            span = min(self.repeats * seconds, 1000 * 365 * DAY)
            last = self.start + timedelta(seconds=span)
            yield timing | {"ends_at": min(last, timing["ends_at"] or last)}


@dataclass(kw_only=True)
class CalendarInterval(Schedule):
    interval: int
    unit: str
    skips_missing_hour: bool = False

    def _timings(self) -> Iterator[Written]:
        timing = self._every(f"{self.interval} {self.unit.lower()}s")
        if self.skips_missing_hour and self.unit not in SECONDS:
            timing["dst_gap"] = "skip"
        if not self.start or self.unit not in MONTHS_IN_UNIT:
            yield timing
            return
        end = timing["ends_at"]
        wall = self.start.astimezone(zone_named(self.zone))
        slides = sliding_days(wall, self.interval * MONTHS_IN_UNIT[self.unit])
        starts = [slide.at for slide in slides if not end or slide.at <= end]
        if len(starts) > 1:
            self.notes.append("as in Quartz, its day stays earlier after a short month")
        ends = [*(start - MILLISECOND for start in starts[1:]), end]
        for start, until in zip(starts, ends, strict=False):
            yield timing | {"starts_at": start, "ends_at": until}


@dataclass(kw_only=True)
class DailyInterval(Schedule):
    interval: int
    unit: str
    weekdays: list[int]
    opens: int
    closes: int
    runs_left: int | None

    def _timings(self) -> Iterator[Written]:
        if self.unit not in SECONDS or not set(self.weekdays) <= QUARTZ_WEEKDAYS.keys():
            raise ValueError("its unit or its weekdays are not ones that Quartz allows")
        if self.end:
            self.notes.append("it stops at its end time, where Quartz could fire once more")
        step, days = (
            self.interval * SECONDS[self.unit],
            [QUARTZ_WEEKDAYS[day] for day in self.weekdays],
        )
        limits = self._whole_second_bounds() | {"max_runs": self.runs_left}
        if self.opens + step > self.closes:
            time = f"{self.opens % 60} {self.opens // 60 % 60} {self.opens // 3600}"
            yield {"cron": f"{time} ? * {','.join(days) or '*'}", "dialect": "quartz"} | limits
        else:
            window = f"{clock(self.opens)}-{clock(self.closes)}"
            weekdays = days if len(days) < len(QUARTZ_WEEKDAYS) else []
            yield {"every": f"{step}s", "between": window, "weekdays": weekdays} | limits
