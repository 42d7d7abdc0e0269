"""Job files to the one change that they make, or a refusal that lists what is wrong."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from jobs.exceptions import Invalid, Place, Problem, suggestion
from jobs.jobfile import sections, syntax
from jobs.jobfile.inputs import Inputs, check_size
from jobs.jobfile.sections import Entry
from jobs.jobfile.source import MOST_PROBLEMS_LISTED, Finding, Misread, Source
from jobs.jobfile.variables import Variables, problems_of
from jobs.models.retention import RetentionSpec
from jobs.schedules import CalendarSpec
from jobs.specs.alerts import ChannelSpec, RuleSpec
from jobs.specs.app import AppSpec
from jobs.specs.connection import ConnectionSpec
from jobs.specs.job import JobSpec
from jobs.specs.pool import PoolSpec

ENOUGH = MOST_PROBLEMS_LISTED + 1  # To list, and to know that there are more.
# As when the last job is commented out. It may as well be a file cut short, so it empties nothing.
NOTHING_UNDER_JOBS = (
    "there is nothing under jobs, so it names no group to prune;"
    " to empty one, name it in defaults and write jobs: []"
)


@dataclass
class JobFile:
    """What some files hold, as if it were all in one."""

    sources: list[Source] = field(default_factory=list)
    pools: dict[str, PoolSpec] = field(default_factory=dict)
    calendars: list[CalendarSpec] = field(default_factory=list)
    jobs: list[JobSpec] = field(default_factory=list)
    connections: list[ConnectionSpec] = field(default_factory=list)
    apps: list[AppSpec] = field(default_factory=list)
    channels: list[ChannelSpec] = field(default_factory=list)
    alerts: list[RuleSpec] = field(default_factory=list)
    retention: RetentionSpec | None = None
    emptied_groups: set[str] = field(default_factory=set)  # Those of files with `jobs: []`.
    warnings: list[str] = field(default_factory=list)
    # For each list above, the file and the place in it of each entry.
    origins: dict[str, list[tuple[Source, Place]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    _first: dict[tuple[str, str], tuple[Source, Any]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.sources[0].name if len(self.sources) == 1 else f"{len(self.sources):,} files"

    @property
    def groups(self) -> set[str]:
        return {job.group for job in self.jobs} | self.emptied_groups

    def has_section(self, key: str) -> bool:
        return any(key in source.data for source in self.sources)

    def locate(self, section: str, problems: Iterable[Problem]) -> list[Finding]:
        """Each problem's place starts with a position in that list of this object."""
        by_source: dict[Source, list[Problem]] = defaultdict(list)
        for (position, *inside), message in islice(problems, ENOUGH):
            source, place = self.origins[section][int(position)]
            by_source[source].append(Problem((*place, *inside), message))
        return sorted(found for source, own in by_source.items() for found in source.locate(own))

    @contextmanager
    def section(self, key: str) -> Iterator[None]:
        """Gives files and lines to the problems that an operation finds in one of the lists."""
        try:
            yield
        except Invalid as error:
            raise Misread(self.locate(key, error.problems)) from None

    def add(self, source: Source, growth: syntax.Growth) -> Iterator[Problem]:
        self.sources.append(source)
        for found in sections.parse(source.data, growth):
            yield from [found] if isinstance(found, Problem) else self._add_entry(source, found)
        if isinstance(source.data, dict) and source.data.get("jobs", ()) is None:
            self.warnings.append(f"{source.name}: {NOTHING_UNDER_JOBS}")

    def _add_entry(self, source: Source, entry: Entry) -> Iterator[Problem]:
        """Files may each have the same pool or the like, as exports of two groups do."""
        place, name, spec = entry
        section = str(place[0])
        first, earlier = self._first.setdefault((section, name), (source, spec))
        if first is not source:
            if section == "jobs":
                yield Problem(place, f"is defined in {first.name} too")
            elif spec != earlier:
                yield Problem(place, f"is defined differently in {first.name}")
        elif section == "pools":
            self.pools[name] = spec
        elif section == "retention":
            self.retention = spec
        elif section == "defaults":
            self.emptied_groups.add(name)
        else:
            getattr(self, section).append(spec)
            self.origins[section].append((source, place))
            if len(self.origins[section]) == syntax.MOST_ENTRIES + 1:
                yield Problem(place, f"the files have more than {syntax.MOST_ENTRIES:,} {section}")


def read(content: bytes, name: str) -> JobFile:
    return read_all(Inputs({name: content}))


def read_all(inputs: Inputs) -> JobFile:
    """Needs no database, so it can't tell whether the names that the jobs refer to exist."""
    file, problems = read_what_is_valid(inputs)
    if problems:
        raise Misread(problems)
    return file


def read_what_is_valid(inputs: Inputs) -> tuple[JobFile, list[Finding]]:
    """The entries that are right in themselves, and the problems of the others."""
    for files in (inputs.files, inputs.vars_files):
        check_size(len(files), sum(map(len, files.values())))
    file, growth, problems = JobFile(), syntax.Growth(), list[Finding]()
    try:
        variables = Variables(_values(inputs, growth))
    except Misread as error:
        return file, [*error.findings]
    for name, content in inputs.files.items():
        try:
            source = Source(content, name, variables, growth)
            problems += source.locate(islice(file.add(source, growth), ENOUGH))
        except Misread as error:
            problems += error.findings
        if len(problems) >= ENOUGH:
            break
    # Misspelt, it would leave a file's value in force. A file's own may be for other folders.
    for name in [] if problems else sorted(inputs.vars.keys() - variables.used)[:ENOUGH]:
        file.warnings.append(f"no file uses the variable {name}{suggestion(name, variables.used)}")
    return file, problems


def _values(inputs: Inputs, growth: syntax.Growth) -> dict[str, str]:
    values: dict[str, str] = {}
    for name, content in inputs.vars_files.items():
        source = Source(content, name, growth=growth)
        written = {} if source.data is None else source.data
        if problems := source.locate(islice(problems_of(written), ENOUGH)):
            raise Misread(problems)
        values |= written
    for place, message in problems_of(inputs.vars):
        raise Invalid([Problem((), f"the variable {place[0]!r}: {message}")])
    return values | inputs.vars
