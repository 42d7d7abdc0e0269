"""A job file's bytes to its pools, calendars and jobs, or a refusal that lists what is wrong."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from jobs.exceptions import Invalid, Place, Problem, suggestion
from jobs.jobfile import syntax
from jobs.jobfile.defaults import Defaults, Written
from jobs.jobfile.source import Source
from jobs.jobfile.values import with_json_values
from jobs.models.retention import RetentionSpec
from jobs.schedules import CalendarSpec
from jobs.specs.alerts import ChannelSpec, RuleSpec
from jobs.specs.app import AppSpec
from jobs.specs.connection import ConnectionSpec
from jobs.specs.job import JobSpec
from jobs.specs.names import Name
from jobs.specs.pool import AnyPool, PoolSpec
from jobs.specs.strict import refuse

Spec = TypeVar("Spec")

SECTIONS = {"defaults": dict, "pools": dict, "apps": list, "calendars": list, "jobs": list}
SECTIONS |= {"connections": list, "channels": list, "alerts": list, "retention": dict}
EXTENSION = "x-"  # Such a key is ignored, so it can hold anchors.
SHAPES = {dict: "a mapping of keys to values", list: "a list, with - before each entry"}
# What to do about an error, in YAML.
ADVICE = {
    "must be a list": f"must be {SHAPES[list]}",
    "must be text": "must be text; put it in quotes",
}
NEVER_EMPTY = {
    "steps": "list them",
    "for_each": "give it items",
    "needs": "name steps, write [] to start at once",
}


@dataclass
class JobFile:
    source: Source
    pools: dict[str, PoolSpec] = field(default_factory=dict)
    calendars: list[CalendarSpec] = field(default_factory=list)
    jobs: list[JobSpec] = field(default_factory=list)
    connections: list[ConnectionSpec] = field(default_factory=list)
    apps: list[AppSpec] = field(default_factory=list)
    channels: list[ChannelSpec] = field(default_factory=list)
    alerts: list[RuleSpec] = field(default_factory=list)
    retention: RetentionSpec | None = None

    @property
    def groups(self) -> set[str]:
        """Its jobs' groups. With `jobs: []` it is the default one, so a file can empty that."""
        default = (self.source.data.get("defaults") or {}).get("group")
        if self.source.data.get("jobs") == [] and isinstance(default, str):
            return {default}
        return {job.group for job in self.jobs}


def read(content: bytes, name: str) -> JobFile:
    """Needs no database, so it can't tell whether the names that the jobs refer to exist."""
    file = JobFile(Source(content, name))
    if (refusal := file.source.refusal(_fill(file))).problems:
        raise refusal
    return file


def _fill(file: JobFile) -> Iterator[Problem]:
    data = file.source.data
    if not isinstance(data, dict):
        found = "the file is empty" if data is None else "this is not a job file"
        yield Problem((), f"{found}: it needs the key jobs, with a list of jobs under it")
        return
    for key in data:
        if key not in SECTIONS and not key.startswith(EXTENSION):
            hint = suggestion(key, SECTIONS) or f"; a job file has {', '.join(SECTIONS)}"
            yield Problem((key,), f"unknown key{hint}")
    if misshapen := list(_misshapen(data)):
        yield from misshapen
        return
    defaults = Defaults(data.get("defaults") or {})
    yield from defaults.problems()
    try:
        file.pools = TypeAdapter(dict[Name, AnyPool]).validate_python(data.get("pools") or {})
    except ValidationError as error:
        yield from (Problem(("pools", place[0]), text) for place, text in _problems(error))

    def calendar(own: Written) -> CalendarSpec:
        return CalendarSpec.model_validate(defaults.calendar(own))

    def job(own: Written) -> JobSpec:
        _refuse_empty_keys(own)
        return JobSpec.model_validate(with_json_values(defaults.job(own)))

    yield from _parse_each(data, "calendars", calendar, file.calendars, defaults)
    yield from _parse_each(data, "jobs", job, file.jobs, defaults)
    plain = Defaults({})
    yield from _parse_each(
        data, "connections", ConnectionSpec.model_validate, file.connections, plain
    )
    yield from _parse_each(data, "apps", AppSpec.model_validate, file.apps, plain)
    yield from _parse_each(data, "channels", ChannelSpec.model_validate, file.channels, plain)
    yield from _parse_each(data, "alerts", RuleSpec.model_validate, file.alerts, plain)
    try:
        if data.get("retention") is not None:
            file.retention = RetentionSpec.model_validate(data["retention"])
    except ValidationError as error:
        yield from (Problem(("retention", *place), text) for place, text in _problems(error))


def _refuse_empty_keys(job: Written) -> None:
    """Elsewhere an empty key opts out of a default. These have none, and decide what runs."""
    steps = job["steps"] if isinstance(job.get("steps"), list) else []
    parts: list[tuple[Place, Any]] = [((), job)]
    parts += [(("steps", position), step) for position, step in enumerate(steps)]
    if problems := [
        Problem((*place, key), f"is empty: {advice}, or leave it out")
        for place, part in parts
        for key, advice in NEVER_EMPTY.items()
        if isinstance(part, dict) and key in part and part[key] is None
    ]:
        refuse(*problems)


def _misshapen(data: Written) -> Iterator[Problem]:
    for key, shape in SECTIONS.items():
        if not isinstance(data.get(key), shape | None):
            yield Problem((key,), f"must be {SHAPES[shape]}")
    if (
        syntax.measure(data.get("defaults"))[0] * len(data.get("jobs") or ())
        > 4 * syntax.LARGEST_JOB_FILE
    ):
        yield Problem(
            ("defaults",), f"add more than {4 * syntax.LARGEST_JOB_FILE >> 20} MB to the jobs"
        )


def _parse_each(
    data: Any, section: str, parse: Callable[[Written], Spec], specs: list[Spec], defaults: Defaults
) -> Iterator[Problem]:
    told = set()  # A bad default is one problem, however many jobs inherit it.
    for position, own in enumerate(data.get(section) or ()):
        if not isinstance(own, dict):
            yield Problem((section, position), f"must be {SHAPES[dict]}, with a name")
            continue
        try:
            specs.append(parse(own))
        except ValidationError as error:
            for place, message in _problems(error):
                problem = Problem(
                    defaults.origin(own, place) or (section, position, *place), message
                )
                if problem not in told:
                    told.add(problem)
                    yield problem


def _problems(error: ValidationError) -> list[Problem]:
    return [Problem(place, ADVICE.get(text, text)) for place, text in Invalid.of(error).problems]
