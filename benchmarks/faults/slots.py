"""The slots that were due, from the log alone. It reads only what jobs.py and the edits write."""

from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.faults.api import seconds
from benchmarks.faults.jobs import JOBS, pause_scopes
from benchmarks.faults.log import Log


class Slot(NamedTuple):
    """A time that may have been due. A set has both answers if a change came too near to tell."""

    at: int
    due: set[bool]
    paused: set[bool]
    excluded: set[bool]
    triggers: list[dict]  # The definitions by which it may have been due.


def duration(text: str) -> float:
    return float(text.removesuffix("s"))


def trigger_of(definition: dict | None, position: int) -> dict:
    """Empty if the job or the trigger did not exist."""
    triggers = definition["triggers"] if definition else []
    return triggers[position] if position < len(triggers) else {}


def _matches(cron: str, at: int) -> bool:
    return str(at % 60) in cron.split()[0].split(",")


def falls_on(trigger: dict, at: int) -> bool:
    if "starts_at" in trigger and at < seconds(trigger["starts_at"]):
        return False
    if "ends_at" in trigger and at > seconds(trigger["ends_at"]):
        return False
    if "every" in trigger:
        return (at - seconds(trigger["starts_at"])) % duration(trigger["every"]) == 0
    if "at" in trigger:
        return at == seconds(trigger["at"])
    return "cron" in trigger and _matches(trigger["cron"], at)


def is_paused(log: Log, scopes: list[str], start: float, end: float) -> set[bool]:
    each = [{bool(v) for v in log.values(("paused", scope), start, end)} for scope in scopes]
    return {True} if {True} in each else set().union(*each)


def is_excluded(log: Log, trigger: dict, at: int, start: float, end: float) -> set[bool]:
    if "calendar" not in trigger:
        return {False}
    calendars = log.values(("calendar", trigger["calendar"]), start, end)
    return {_matches(calendar["exclude"]["cron"], at) for calendar in calendars if calendar}


def slots(log: Log, job: str, position: int, until: float) -> Iterator[Slot]:
    kind, found = JOBS[job], 0
    for at in range(int(log["job", job][0].began) - kind.tick, int(until) + 1):
        if kind.slot_at(at) != (position, at):
            continue
        # With jitter, a slot is open to changes until its delay has passed.
        end = at + kind.tick if "jitter" in kind.trigger_settings else at
        possible = [trigger_of(each, position) for each in log.values(("job", job), at, end)]
        if not (triggers := [trigger for trigger in possible if falls_on(trigger, at)]):
            continue
        # Which slots use up `max_runs` depends on how they end, so only the first are certain.
        found += 1
        is_within_limit = all(found <= trigger.get("max_runs", found) for trigger in triggers)
        yield Slot(
            at,
            {True} if triggers == possible and is_within_limit else {True, False},
            is_paused(log, pause_scopes(job, position), at, end),
            set().union(*(is_excluded(log, trigger, at, at, end) for trigger in triggers)),
            triggers,
        )
