"""A file's `defaults`: what its jobs, triggers and calendars get where they say nothing."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from jobs.exceptions import Place, Problem, suggestion
from jobs.schedules import TRIGGER_KINDS
from jobs.schedules.durations import parse_interval
from jobs.specs.job import JobSpec
from jobs.specs.strict import keys_of
from jobs.specs.work import ACTION_KINDS

Written = dict[str, Any]

JOB_SETTINGS = keys_of(JobSpec) - {"name", "steps", "for_each", "at_once"}
TRIGGER_SETTINGS = {
    kind: keys_of(spec) - keys_of(JobSpec) - {kind} for kind, spec in TRIGGER_KINDS.items()
}
DEFAULTABLE_KEYS = JOB_SETTINGS.union(*TRIGGER_SETTINGS.values())
MERGED = frozenset({"params", "headers", "env", "kwargs"})


class Defaults:
    def __init__(self, written: Written) -> None:
        self._written = written = {k: value for k, value in written.items() if value is not None}
        self._job = self._only(JOB_SETTINGS)
        self._triggers = {kind: self._only(keys) for kind, keys in TRIGGER_SETTINGS.items()}

    def _only(self, keys: frozenset[str]) -> Written:
        return {key: value for key, value in self._written.items() if key in keys}

    def problems(self) -> Iterator[Problem]:
        for key in self._written:
            if key not in DEFAULTABLE_KEYS:
                yield Problem(("defaults", key), f"unknown key{suggestion(key, DEFAULTABLE_KEYS)}")

    def calendar(self, own: Written) -> Written:
        return _without_nulls(self._only(frozenset({"timezone"})) | own)

    def job(self, own: Written) -> Written:
        job = _merged(self._job, own)
        if isinstance(steps := own.get("steps"), list):
            job["steps"] = [self._step(s) if isinstance(s, dict) else s for s in steps]
        if steps or any(kind in own for kind in ACTION_KINDS):
            job |= self._actions(own)
        if isinstance(triggers := job.get("triggers"), list):
            job["triggers"] = [self._trigger(t) if isinstance(t, dict) else t for t in triggers]
        return _without_nulls(job)

    def _step(self, own: Written) -> Written:
        return _without_nulls(own | self._actions(own))

    def _actions(self, own: Written) -> Written:
        """Each kind's defaults go only to a job or step that has an action of that kind."""
        actions = {}
        for kind in ACTION_KINDS.keys() & self._job.keys():
            default = self._job[kind]
            both = isinstance(default, dict) and isinstance(own.get(kind), dict)
            actions[kind] = _merged(default, own[kind]) if both else own.get(kind)
        return actions

    def _trigger(self, own: Written) -> Written:
        defaults = next((self._triggers[key] for key in own if key in self._triggers), {})
        if "every" in own and _follows_real_time(defaults | own):
            defaults = {key: value for key, value in defaults.items() if not key.startswith("dst")}
        return _without_nulls(defaults | own)

    def origin(self, own: Written, place: Place) -> Place | None:
        """Where in `defaults` the value at this place of a job or calendar came from, if it did."""
        if _holds(own, place):
            return None
        for path in (place, place[2:] if place[:1] in (("triggers",), ("steps",)) else ()):
            if path and _holds(self._written, path):
                return ("defaults", *path)
        return None


def _merged(defaults: Written, own: Written) -> Written:
    merged = defaults | own
    for key in MERGED.intersection(defaults, own):
        if isinstance(defaults[key], dict) and isinstance(own[key], dict):
            merged[key] = defaults[key] | own[key]
    return merged


def _without_nulls(written: Written) -> Written:
    """An empty setting is the built-in one, which is how a job opts out of a default."""
    return {key: value for key, value in written.items() if value is not None}


def _follows_real_time(every: Written) -> bool:
    """Such a trigger refuses daylight-saving settings, so it must not inherit them."""
    with suppress(ValueError):
        return not every.get("between") and bool(parse_interval(str(every["every"])).seconds)
    return False


def _holds(value: Any, place: Place) -> bool:
    try:
        for step in place:
            value = value[step]
    except (LookupError, TypeError):
        return False
    return True
