"""Which of the runs that a restore holds someone means."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from jobs.exceptions import Problem
from jobs.schedules.triggers.base import Instant
from jobs.specs.names import Name
from jobs.specs.strict import Strict, refuse

MOST_NUMBERS = 10_000
HeldKind = Literal["slot", "started", "retry", "task", "follower", "webhook", "backfill", "manual"]


class HeldFilter(Strict):
    """A run must match all that is given."""

    jobs: list[Annotated[str, Field(max_length=500)]] = Field(
        [], max_length=1000, description="Each as group/name."
    )
    group: Name | None = None
    kind: HeldKind | None = Field(None, description="`started` was running at the backup.")
    since: Instant | None = Field(None, description="Due at this time or later.")
    until: Instant | None = Field(None, description="Due at this time or earlier.")
    runs: list[Annotated[int, Field(ge=1, lt=2**63)]] = Field(
        [], max_length=MOST_NUMBERS, description="Their numbers."
    )


class HeldChoice(HeldFilter):
    all: bool = Field(False, description="Needed if nothing else is given.")

    @model_validator(mode="after")
    def _is_deliberate(self) -> Self:
        if not any(value for _, value in self):
            refuse(Problem((), "say which runs, or all"))
        return self
