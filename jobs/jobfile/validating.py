"""All that can be said of job files with no database: what `apply` would refuse in any cluster."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date

from jobs.exceptions import Place, Problem, suggestion
from jobs.jobfile.inputs import Inputs
from jobs.jobfile.reading import JobFile, read_what_is_valid
from jobs.jobfile.source import Finding
from jobs.operations.alerting import channel_problems, rule_problems
from jobs.operations.calendars import calendar_problems
from jobs.operations.connections import clashes_of_pools, connections_of
from jobs.operations.references import cycle_among, named_by, names_in_use
from jobs.schedules.public_holidays import missing_holidays
from jobs.specs.names import defined_twice

MOST_HINTS = 10  # Each one compares a name with all that there are.


@dataclass
class Verdict:
    file: JobFile
    problems: list[Finding]
    warnings: list[Finding] = field(default_factory=list)
    # By kind, what the files name and don't define. Only a cluster can tell whether it exists.
    assumed: dict[str, list[str]] = field(default_factory=dict)


def validate(inputs: Inputs, today: date) -> Verdict:
    file, problems = read_what_is_valid(inputs)
    for section, found in _problems_between_entries(file).items():
        problems += file.locate(section, found)
    verdict = Verdict(file, sorted(problems))
    if not problems:  # Otherwise a name may seem undefined only because its entry was refused.
        verdict.warnings += file.locate("calendars", _holiday_warnings(file, today))
        _note_undefined_names(verdict)
    return verdict


def _problems_between_entries(file: JobFile) -> dict[str, list[Problem]]:
    bases = {calendar.name: calendar.base for calendar in file.calendars}
    monitors = {channel.name for channel in file.channels if channel.ping_every}
    return {
        "calendars": [*calendar_problems(file.calendars, bases)],
        "connections": [*defined_twice(each.name for each in file.connections)],
        "apps": [*defined_twice(app.name for app in file.apps)],
        "jobs": [*names_in_use(file.jobs), *cycle_among(file.jobs), *_clashes_of_pools(file)],
        "channels": [*channel_problems(file.channels)],
        "alerts": [*rule_problems(file.alerts, monitors)],
    }


def _clashes_of_pools(file: JobFile) -> Iterator[Problem]:
    connections = {each.name: each.definition for each in file.connections}
    for index, job in enumerate(file.jobs if connections else ()):
        for place, name in connections_of(job):
            for inside, message in clashes_of_pools(
                job, job.pool, place, connections.get(name, {})
            ):
                yield Problem((index, *inside), message)


def _holiday_warnings(file: JobFile, today: date) -> Iterator[Problem]:
    for index, calendar in enumerate(file.calendars):
        if place := calendar.written().get("exclude", {}).get("holidays"):
            for warning in missing_holidays([place], [today.year, today.year + 1]):
                yield Problem((index, "exclude", "holidays"), warning)


def _note_undefined_names(verdict: Verdict) -> None:
    """One that is near a name which the files do define is probably a slip, and gets a warning."""
    file, undefined = verdict.file, dict[tuple[str, str], tuple[str, Place]]()
    defined = {
        "pool": set(file.pools),
        "calendar": {calendar.name for calendar in file.calendars},
        "connection": {connection.name for connection in file.connections},
        "app": {app.name for app in file.apps},
        "job": {job.key for job in file.jobs},
        "channel": {channel.name for channel in file.channels},
        "secret": set(),
    }
    for section, kind, name, place in _references(file):
        if name not in defined[kind]:
            undefined.setdefault((kind, name), (section, place))
    for kind, name in sorted(undefined):
        verdict.assumed.setdefault(kind, []).append(name)
    definable = [(kind, name) for kind, name in undefined if defined[kind]]
    for kind, name in definable[:MOST_HINTS]:
        if hint := suggestion(name, defined[kind]):
            section, place = undefined[kind, name]
            warning = Problem(place, f"these files have no {kind} {name!r}{hint}")
            verdict.warnings += file.locate(section, [warning])


def _references(file: JobFile) -> Iterator[tuple[str, str, str, Place]]:
    """The section that refers to something, its kind and name, and the place in that section."""
    yield from (("jobs", *each) for each in named_by(file.jobs))
    for index, job in enumerate(file.jobs):
        for place, action in job.actions:
            for kind, name in (("connection", action.connection_name), ("app", action.app_name)):
                yield from [("jobs", kind, name, (index, *place, kind))] if name else ()
    for section, key, kind in (
        ("calendars", "base", "calendar"),
        ("connections", "pool", "pool"),
        ("channels", "secret", "secret"),
        ("alerts", "channel", "channel"),
        ("alerts", "job", "job"),
    ):
        for index, spec in enumerate(getattr(file, section)):
            yield from [(section, kind, name, (index, key))] if (name := getattr(spec, key)) else ()
    for section in ("connections", "apps"):
        for index, spec in enumerate(getattr(file, section)):
            yield from ((section, "secret", name, (index,)) for name in spec.secrets)
