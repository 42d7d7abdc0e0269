"""A file as it was written, which can say where in it each problem is."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from jobs.exceptions import Invalid, Problem
from jobs.jobfile import syntax
from jobs.jobfile.lines import lines_of
from jobs.jobfile.text import Unreadable, as_yaml
from jobs.jobfile.variables import Unfilled, Variables

MOST_PROBLEMS_LISTED = 50
MORE_PROBLEMS = f"There are more problems; these are the first {MOST_PROBLEMS_LISTED}."


class Finding(NamedTuple):
    """A problem or a warning, where it is written."""

    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.message}"


class Misread(Invalid):
    def __init__(self, findings: Sequence[Finding]) -> None:
        self.findings = findings
        lines = [*map(str, findings[:MOST_PROBLEMS_LISTED])]
        lines += [MORE_PROBLEMS] if len(findings) > MOST_PROBLEMS_LISTED else []
        super().__init__(Problem((), line) for line in lines)


class Source:
    """With no `variables`, nothing is filled in. The files of one change share a `growth`."""

    def __init__(
        self,
        content: bytes,
        name: str,
        variables: Variables | None = None,
        growth: syntax.Growth | None = None,
    ) -> None:
        self.name, self._variables = name, variables
        self._unfilled: dict[str, Finding] = {}  # Each is told once, where it is first met.
        try:
            self._content = as_yaml(content)
            self.data: Any = syntax.load(self._content, self._fill, growth)
        except Unreadable as error:
            raise Misread([Finding(name, error.line, error.cause)]) from None
        if self._unfilled:
            raise Misread(list(self._unfilled.values()))

    def _fill(self, event: Any, is_key: bool) -> str:
        text: str = event.value
        if not self._variables or len(self._unfilled) > MOST_PROBLEMS_LISTED:
            return text
        try:
            return self._variables.fill(text, is_key)
        except Unfilled as error:
            below = 1 + text.count("\n", 0, error.position) if event.style == "|" else 0
            line = event.start_mark.line + 1 + below
            self._unfilled.setdefault(error.cause, Finding(self.name, line, error.cause))
            return text

    def locate(self, problems: Iterable[Problem]) -> list[Finding]:
        """Each problem's place is a path from the top of the file."""
        problems = list(problems)
        line_of = lines_of(self._content, [problem.place for problem in problems])
        return sorted(Finding(self.name, line_of[p.place], self._told(p)) for p in problems)

    def _told(self, problem: Problem) -> str:
        match problem.place:
            case ("jobs" | "calendars" | "channels" | "alerts" as section, int(position), *field):
                subject = self._subject(section, self.data[section][position])
                return f"{subject or f'{section}[{position}]'}: {Problem((*field,), problem[1])}"
        return str(problem)

    def _subject(self, section: str, entry: Any) -> str | None:
        if not isinstance(entry, dict) or not isinstance(name := entry.get("name"), str):
            return None
        if section != "jobs":
            return f"{section.removesuffix('s')} {name[:200]}"
        group = entry.get("group", (self.data.get("defaults") or {}).get("group"))
        return f"job {group[:200]}/{name[:200]}" if isinstance(group, str) else f"job {name[:200]}"
