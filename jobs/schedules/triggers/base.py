"""What every trigger has, and what those that follow the clock add."""

from abc import abstractmethod
from collections.abc import Iterator, Set
from datetime import datetime, timedelta
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    model_validator,
)

from jobs.exceptions import Problem
from jobs.schedules.days import Dst, Gap, Repeat
from jobs.schedules.durations import Duration, SecondOrMore, duration_in_words
from jobs.schedules.instants import Zone, instant_in_words, parse_instant
from jobs.schedules.series import Series
from jobs.schedules.words import counted
from jobs.specs.strict import Strict, refuse
from jobs.specs.values import Params


def _in_the_triggers_zone(value: object, info: ValidationInfo) -> datetime:
    return parse_instant(value, info.data.get("timezone", "UTC"))


Instant = Annotated[datetime, BeforeValidator(_in_the_triggers_zone)]


class TriggerSpec(Strict):
    kind: ClassVar[str]

    name: str | None = Field(None, max_length=100, description="A label to tell it from others.")
    params: Params = Field(
        default_factory=dict, description="Values that go on top of the job's own params."
    )
    paused: bool = Field(False, description="A paused trigger starts nothing.")
    # Fields are read in this order, and an Instant needs the zone.
    timezone: Zone = Field("UTC", description="The zone of its times, such as Europe/Berlin.")
    starts_at: Instant | None = Field(None, description="No run is due before this time.")
    ends_at: Instant | None = Field(None, description="No run is due after this time.")
    max_runs: int | None = Field(None, ge=1, lt=2**31, description="Stop after this many runs.")

    @model_validator(mode="after")
    def _refuse_an_end_before_the_start(self) -> Self:
        if self.starts_at and self.ends_at and self.ends_at < self.starts_at:
            refuse(Problem(("ends_at",), "is before starts_at"))
        return self

    @property
    def param_names(self) -> Set[str]:
        """The params that each of its runs has."""
        return self.params.keys()

    @property
    def secrets(self) -> frozenset[str]:
        return frozenset()

    def written(self) -> dict[str, Any]:
        fields = super().written()
        return {self.kind: fields[self.kind], **fields}

    def sentence(self) -> str:
        words = ", ".join([self._when(), *self._conditions(), *self._bounds()])
        zone = f" ({self.timezone})" if self._names_a_time() else ""
        return f"{words[0].upper()}{words[1:]}{zone}"

    @abstractmethod
    def _when(self) -> str:
        """How the sentence starts."""

    def _conditions(self) -> Iterator[str]:
        yield from ()

    def _bounds(self) -> Iterator[str]:
        if self.starts_at:
            yield f"from {instant_in_words(self.starts_at, self.timezone)}"
        if self.ends_at:
            yield f"until {instant_in_words(self.ends_at, self.timezone)}"
        if self.max_runs:
            yield f"for at most {counted(self.max_runs, 'run')}"

    def _names_a_time(self) -> bool:
        return bool(self.starts_at or self.ends_at)


class ClockTrigger(TriggerSpec):
    """Its instants are known in advance: a Timetable gives them."""

    calendar: str | None = Field(
        None, min_length=1, description="A calendar of days and times on which not to run."
    )
    if_excluded: Literal["skip", "previous", "next"] = Field(
        "skip", description="Skip a run on an excluded day, or move it to an allowed day."
    )
    misfire: Literal["run_once", "skip", "run_all"] = Field(
        "run_once", description="What to do about runs that were missed, as after an outage."
    )
    misfire_threshold: SecondOrMore = Field(
        timedelta(seconds=60), description="How late a run can be before it counts as missed."
    )
    misfire_limit: int = Field(
        100, ge=1, le=10_000, description="The most missed runs that run_all makes up for."
    )
    jitter: Annotated[Duration, AfterValidator(lambda jitter: jitter or None)] | None = Field(
        None, description="Delay every run by one fixed amount under this, to spread load."
    )

    @property
    def makes_up_for(self) -> int:
        """How many of the slots that have misfired still run."""
        return {"skip": 0, "run_once": 1, "run_all": self.misfire_limit}[self.misfire]

    @abstractmethod
    def series(self, anchor: datetime) -> Series:
        """Its slots, in whole seconds. `anchor` is when the trigger got these times."""

    def fraction(self, anchor: datetime) -> timedelta:
        """How far past the whole second its slots fall."""
        return timedelta()

    def _conditions(self) -> Iterator[str]:
        if self.calendar and self.if_excluded == "skip":
            yield f"except when calendar {self.calendar} excludes it"
        elif self.calendar:
            yield f"or on the {self.if_excluded} day that calendar {self.calendar} allows"
        if self.jitter:
            yield f"up to {duration_in_words(self.jitter)} later"

    def _names_a_time(self) -> bool:
        return True


class WallClockTrigger(ClockTrigger):
    """It names times of day, which daylight saving can remove or repeat."""

    dst_gap: Gap | None = Field(
        None, description="When the clocks jump over its time: run as the gap ends, or skip."
    )
    dst_repeat: Repeat | None = Field(
        None, description="When the clocks repeat its time: run on the first, second or both."
    )

    def _dst(self, usual: Dst) -> Dst:
        return Dst(self.dst_gap or usual.gap, self.dst_repeat or usual.repeat)

    def _conditions(self) -> Iterator[str]:
        yield from super()._conditions()
        if self.dst_gap:
            verb = "skipping" if self.dst_gap == "skip" else "making up for"
            yield f"{verb} a time that the clocks jump over"
        if self.dst_repeat:
            passes = "both passes" if self.dst_repeat == "both" else f"the {self.dst_repeat} pass"
            yield f"on {passes} of a repeated hour"
