"""A file as it was written, which can say where in it each problem is."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from jobs.exceptions import Invalid, Problem
from jobs.jobfile import syntax
from jobs.jobfile.lines import lines_of
from jobs.jobfile.text import Unreadable, as_yaml

MOST_PROBLEMS_LISTED = 50


class Source:
    def __init__(self, content: bytes, name: str) -> None:
        self.name = name
        if len(content) > syntax.LARGEST_JOB_FILE:
            cause = f"is larger than {syntax.LARGEST_JOB_FILE >> 20} MB; split it by group"
            raise Invalid([Problem((), f"{name} {cause}")])
        try:
            self._content = as_yaml(content)
            self.data: Any = syntax.load(self._content)
        except Unreadable as error:
            raise Invalid([Problem((), f"{name}, line {error.line}: {error.cause}")]) from None

    def refusal(self, problems: Iterable[Problem]) -> Invalid:
        """Each problem's place is a path from the top of the file."""
        found = list(islice(problems, MOST_PROBLEMS_LISTED + 1))
        listed = found[:MOST_PROBLEMS_LISTED]
        line_of = lines_of(self._content, [problem.place for problem in listed])
        located = sorted((line_of[problem.place], self._told(problem)) for problem in listed)
        lines = [f"{self.name}, line {line}: {told}" for line, told in located]
        if len(found) > MOST_PROBLEMS_LISTED:
            lines.append(f"There are more problems; these are the first {MOST_PROBLEMS_LISTED}.")
        return Invalid(Problem((), line) for line in lines)

    @contextmanager
    def section(self, key: str) -> Iterator[None]:
        """Gives line numbers to the problems that an operation finds in this part of the file."""
        try:
            yield
        except Invalid as error:
            inside = (Problem((key, *place), message) for place, message in error.problems)
            raise self.refusal(inside) from None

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
