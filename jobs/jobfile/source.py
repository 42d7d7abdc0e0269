"""A file as it was written, which can say where in it each problem is."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import Any

import yaml

from jobs.exceptions import Invalid, Place, Problem
from jobs.jobfile import syntax

MOST_PROBLEMS_LISTED = 50


class Source:
    def __init__(self, content: bytes, name: str) -> None:
        self.name = name
        if len(content) > syntax.LARGEST_JOB_FILE:
            cause = f"is larger than {syntax.LARGEST_JOB_FILE >> 20} MB; split it by group"
            raise Invalid([Problem((), f"{name} {cause}")])
        self._content = syntax.as_yaml(content)
        try:
            self.data: Any = syntax.load(self._content)
        except syntax.Unreadable as error:
            raise Invalid([Problem((), f"{name}, line {error.line}: {error.cause}")]) from None

    def refusal(self, problems: Iterable[Problem]) -> Invalid:
        """Each problem's place is a path from the top of the file."""
        found = list(islice(problems, MOST_PROBLEMS_LISTED + 1))
        located = sorted((self._line(p.place), self._told(p)) for p in found[:MOST_PROBLEMS_LISTED])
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

    @cached_property
    def _nodes(self) -> yaml.Node | None:
        """Lines are needed only for a refusal, so the file is read a second time for them."""
        documents = yaml.compose_all(self._content, yaml.CBaseLoader)
        return next((node for node in documents if node.value), None)

    def _line(self, place: Place) -> int:
        """The line of the place, or of the nearest enclosing value that the file has."""
        if (node := self._nodes) is None:
            return 1
        line: int = node.start_mark.line
        for step in place:
            if not (child := _child(node, step)):
                break
            line, node = child[0].start_mark.line, child[1]
        return line + 1


def _child(node: yaml.Node, step: str | int) -> tuple[yaml.Node, yaml.Node] | None:
    """Where one key or index of a path is written, and its value."""
    if isinstance(node, yaml.MappingNode):
        return next((pair for pair in node.value if pair[0].value == step), None)
    if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
        return node.value[step], node.value[step]
    return None
