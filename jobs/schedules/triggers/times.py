"""Whether two triggers have the same times, however each is spelt."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Any

from pydantic import ValidationError

from jobs.schedules.days import day_in
from jobs.schedules.triggers import TRIGGER_KINDS, parse_trigger
from jobs.schedules.triggers.base import ClockTrigger
from jobs.schedules.triggers.webhook import WebhookTrigger

# The other settings say which of the times are used, and how.
TIMING_KEYS = frozenset({
    *TRIGGER_KINDS, "timezone", "starts_at", "dialect", "between", "weekdays",
    "dst_gap", "dst_repeat", "outcome",
})  # fmt: skip
ANY_ANCHOR = datetime(2020, 1, 1, tzinfo=UTC)
DAYS_COMPARED = 3 * 366


def times_of(written: dict[str, Any]) -> object:
    """A value that is equal for triggers with equal times, given one anchor."""
    timing = {key: value for key, value in written.items() if key in TIMING_KEYS}
    try:
        spec = parse_trigger(timing)
    except ValidationError:
        return timing
    if isinstance(spec, WebhookTrigger):  # A new secret must not start `max_runs` afresh.
        return spec.kind, spec.starts_at
    if not isinstance(spec, ClockTrigger):
        return spec.model_copy(update={"timezone": "UTC"}).written()
    series = spec.series(ANY_ANCHOR)
    zone = series.depends_on_zone and _midnights(series.zone, datetime.now(UTC).year)
    return spec.kind, spec.starts_at, replace(series, zone=""), spec.fraction(ANY_ANCHOR), zone


@lru_cache(maxsize=64)
def _midnights(zone: str, year: int) -> tuple[int, ...]:
    """A zone is its rules for the coming years, whichever of its names is used."""
    first = date(year, 1, 1)
    return tuple(day_in(zone, first + timedelta(days)).start for days in range(DAYS_COMPARED))
