"""One file's data to its pools, calendars, jobs and the rest, each checked by itself."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from jobs.exceptions import Invalid, Place, Problem, suggestion
from jobs.jobfile import syntax
from jobs.jobfile.defaults import Defaults, Written
from jobs.jobfile.inputs import LARGEST_JOB_FILE
from jobs.jobfile.values import with_json_values
from jobs.jobfile.variables import NotForShell
from jobs.models.retention import RetentionSpec
from jobs.schedules import CalendarSpec
from jobs.specs.alerts import ChannelSpec, RuleSpec
from jobs.specs.app import AppSpec
from jobs.specs.connection import ConnectionSpec
from jobs.specs.job import JobSpec
from jobs.specs.names import Name
from jobs.specs.pool import AnyPool
from jobs.specs.strict import refuse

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
COMMAND_LINES = (("shell", "command"), ("shell", "program"), ("python", "manage"))
ONLY_PLAIN_WORDS = (
    "a variable in a command may hold only letters, digits and @%+=:,./-_,"
    " and spaces if it starts a word; pass this one in env"
)
MOST_FROM_DEFAULTS = 4 * LARGEST_JOB_FILE
POOLS = TypeAdapter(dict[Name, AnyPool])
GROUP = TypeAdapter[str](Name)


class Entry(NamedTuple):
    place: Place  # It starts with the section.
    name: str
    spec: Any


def parse(data: Any, growth: syntax.Growth) -> Iterator[Entry | Problem]:
    if not isinstance(data, dict):
        found = "the file is empty" if data is None else "this is not a job file"
        yield Problem((), f"{found}: it needs the key jobs, with a list of jobs under it")
        return
    for key in data:
        if key not in SECTIONS and not key.startswith(EXTENSION):
            hint = suggestion(key, SECTIONS) or f"; a job file has {', '.join(SECTIONS)}"
            yield Problem((key,), f"unknown key{hint}")
    if misshapen := list(_misshapen(data, growth)):
        yield from misshapen
        return
    defaults = Defaults(data.get("defaults") or {})
    yield from defaults.problems()
    yield from _emptied_group(data)
    yield from _pools(data.get("pools") or {})

    def calendar(own: Written) -> CalendarSpec:
        return CalendarSpec.model_validate(defaults.calendar(own))

    def job(own: Written) -> JobSpec:
        _refuse_empty_keys(own)
        _refuse_filled_commands(whole := defaults.job(own))
        return JobSpec.model_validate(with_json_values(whole))

    yield from _parse_each(data, "calendars", calendar, defaults)
    yield from _parse_each(data, "jobs", job, defaults)
    plain = Defaults({})
    yield from _parse_each(data, "connections", ConnectionSpec.model_validate, plain)
    yield from _parse_each(data, "apps", AppSpec.model_validate, plain)
    yield from _parse_each(data, "channels", ChannelSpec.model_validate, plain)
    yield from _parse_each(data, "alerts", RuleSpec.model_validate, plain)
    try:
        if data.get("retention") is not None:
            yield Entry(("retention",), "", RetentionSpec.model_validate(data["retention"]))
    except ValidationError as error:
        yield from (Problem(("retention", *place), text) for place, text in _problems(error))


def _emptied_group(data: Written) -> Iterator[Entry | Problem]:
    """With `jobs: []` a file names its default group, so that pruning can empty it."""
    group = (data.get("defaults") or {}).get("group")
    try:
        if data.get("jobs") == [] and group is not None:
            yield Entry(("defaults", "group"), name := GROUP.validate_python(group), name)
    except ValidationError as error:
        yield from (Problem(("defaults", "group"), text) for _, text in _problems(error))


def _pools(written: Written) -> Iterator[Entry | Problem]:
    for key, own in written.items():
        try:
            [(name, pool)] = POOLS.validate_python({key: own}).items()
        except ValidationError as error:
            yield from (Problem(("pools", key), text) for _, text in _problems(error))
        else:
            yield Entry(("pools", key), name, pool)


def _with_steps(job: Written) -> list[tuple[Place, Written]]:
    steps = job["steps"] if isinstance(job.get("steps"), list) else []
    return [((), job), *((("steps", n), s) for n, s in enumerate(steps) if isinstance(s, dict))]


def _refuse_filled_commands(job: Written) -> None:
    """Or whoever supplies a value, such as a branch's name, could run a command of their own."""
    for place, part in _with_steps(job):
        for kind, key in COMMAND_LINES:
            if isinstance(part.get(kind), dict) and isinstance(part[kind].get(key), NotForShell):
                refuse(Problem((*place, kind, key), ONLY_PLAIN_WORDS))


def _refuse_empty_keys(job: Written) -> None:
    """Elsewhere an empty key opts out of a default. These have none, and decide what runs."""
    if problems := [
        Problem((*place, key), f"is empty: {advice}, or leave it out")
        for place, part in _with_steps(job)
        for key, advice in NEVER_EMPTY.items()
        if key in part and part[key] is None
    ]:
        refuse(*problems)


def _misshapen(data: Written, growth: syntax.Growth) -> Iterator[Problem]:
    for key, shape in SECTIONS.items():
        if not isinstance(data.get(key), shape | None):
            yield Problem((key,), f"must be {SHAPES[shape]}")
    growth.by_defaults += syntax.measure(data.get("defaults"))[0] * len(data.get("jobs") or ())
    if growth.by_defaults > MOST_FROM_DEFAULTS:
        yield Problem(("defaults",), f"add more than {MOST_FROM_DEFAULTS >> 20} MB to the jobs")


def _parse_each(
    data: Any, section: str, parse: Callable[[Written], Any], defaults: Defaults
) -> Iterator[Entry | Problem]:
    told = set()  # A bad default is one problem, however many jobs inherit it.
    for position, own in enumerate(data.get(section) or ()):
        if not isinstance(own, dict):
            yield Problem((section, position), f"must be {SHAPES[dict]}, with a name")
            continue
        try:
            spec = parse(own)
        except ValidationError as error:
            for place, message in _problems(error):
                problem = Problem(
                    defaults.origin(own, place) or (section, position, *place), message
                )
                if problem not in told:
                    told.add(problem)
                    yield problem
        else:
            yield Entry((section, position), spec.key if section == "jobs" else spec.name, spec)


def _problems(error: ValidationError) -> list[Problem]:
    return [Problem(place, ADVICE.get(text, text)) for place, text in Invalid.of(error).problems]
