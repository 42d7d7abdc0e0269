"""A valid pool, defined once for the browser, the admin, the API and job files."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from jobs.exceptions import Problem
from jobs.specs.strict import Strict, refuse

PERIODS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
RATE = re.compile(r"(\d{1,9}) ?(?:/|per) ?(s|sec|second|m|min|minute|h|hour|d|day)")
FASTEST = 10_000  # A second.
SLACK_SECONDS, SLACK_SHARE = 0.025, 0.01
TRAVEL_SECONDS = 0.01  # One call may take this much longer than another to reach its target.


def _is_a_rate(text: str) -> str:
    if not (found := RATE.fullmatch(text.strip().lower())) or not int(found[1]):
        raise ValueError("must be a number of starts in a period, such as 5/s, 100/m or 1000/h")
    count, period = int(found[1]), found[2][0]
    if count > FASTEST * PERIODS[period]:
        raise ValueError(f"must be at most {FASTEST:,} a second")
    return f"{count}/{period}"


def slack_of(spacing: float) -> float:
    """How many seconds after its turn a run may still begin."""
    return SLACK_SECONDS + SLACK_SHARE * spacing


def spacing_of(rate: str) -> float:
    """The seconds from one turn to the next.

    A period's turns are spread over a little more than the period. Otherwise a call that is late
    would be counted with a whole period's calls after it, and its target would see the rate passed.
    Clock slots that keep to the rate do without that room: see `cluster/runner/postgres/pacing.py`.
    """
    count, period = rate.split("/")
    # So count * spacing = period + slack_of(spacing) + TRAVEL_SECONDS.
    return (PERIODS[period] + SLACK_SECONDS + TRAVEL_SECONDS) / (int(count) - SLACK_SHARE)


PoolSize = Annotated[int, Field(ge=1, le=1_000_000)]


class PoolSpec(Strict):
    size: PoolSize | None = Field(
        None, description="At most this many runs at once in the cluster."
    )
    rate: Annotated[str, AfterValidator(_is_a_rate)] | None = Field(
        None, description="At most this many starts, evenly spaced: 5/s, 100/m, 1000/h or 500/d."
    )

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if not (self.size or self.rate):
            refuse(Problem((), "a pool needs a size, a rate or both"))
        return self

    def in_short(self) -> int | dict[str, Any]:
        return self.written() if self.rate or not self.size else self.size


def _a_number_is_a_size(value: object) -> object:
    if isinstance(value, dict | PoolSpec):
        return value
    return {"rate" if isinstance(value, str) and "/" in value else "size": value}


AnyPool = Annotated[
    PoolSpec, BeforeValidator(_a_number_is_a_size, json_schema_input_type=PoolSize | str | PoolSpec)
]
