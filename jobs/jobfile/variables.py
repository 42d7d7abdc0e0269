"""`${{ vars.NAME }}`, which is filled in as a file is read, and so is never stored.

It is filled into a text that the parser has already delimited, so no value can add a key or an
entry, whatever it holds.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from jobs.actions.placeholders import OPENING
from jobs.exceptions import Problem, suggestion
from jobs.jobfile.inputs import LARGEST_JOB_FILE
from jobs.specs.values import NAME_RULE, is_variable_name, unstorable

# With a second $ before it, it stands for itself. Slips match too, so that none is stored.
VARIABLE = re.compile(r"(\$?)\$\{\{\s*(?i:vars\b|var\.)[^{}]*(\}\})?")
WELL_WRITTEN = re.compile(r"\$\{\{\s*vars\.(\w+)\s*\}\}")
PLAIN_WORDS = re.compile(r"[\w @%+=:,./-]*")
HOW_TO_SET = "a file of variables has a line such as NAME: value for each"


class Unfilled(Exception):
    """`position` is where in the text."""

    def __init__(self, cause: str, position: int = 0) -> None:
        super().__init__(cause)
        self.cause, self.position = cause, position


class NotForShell(str):
    """A text into which a variable has put more than plain words."""


class Variables:
    """Those of one change."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values, self._added = values, 0
        self.used: set[str] = set()

    def fill(self, text: str, is_key: bool) -> str:
        are_plain: list[bool] = []  # For each value that is filled in.

        def replace(found: re.Match[str]) -> str:
            if found[1]:
                return found[0][1:]
            if is_key:
                raise Unfilled("a variable can be in a value, but not in a key")
            are_plain.append(_is_plain(value := self._value(found), found))
            return value

        result = VARIABLE.sub(replace, text)
        # Or whoever supplies a value could have a secret sent. Counting also catches a placeholder
        # that is begun by one value and ended by the next.
        if result.count(OPENING) > text.count(OPENING) - len(are_plain):
            raise Unfilled(
                f"a variable's value would add a placeholder here: it can't hold {OPENING}"
            )
        return result if all(are_plain) else NotForShell(result)

    def _value(self, found: re.Match[str]) -> str:
        written = WELL_WRITTEN.fullmatch(found[0])
        if not (written and is_variable_name(name := written[1])):
            raise Unfilled(
                f"a variable is written ${{{{ vars.NAME }}}}; {NAME_RULE}", found.start()
            )
        if name not in self._values:
            hint = suggestion(name, self._values) or f"; give it as {name}=VALUE, or in a file"
            raise Unfilled(f"the variable {name} has no value{hint}", found.start())
        self.used.add(name)
        self._added += len(self._values[name])
        if self._added > LARGEST_JOB_FILE:
            raise Unfilled(f"variables add more than {LARGEST_JOB_FILE >> 20} MB")
        return self._values[name]


def _is_plain(value: str, place: re.Match[str]) -> bool:
    """To a shell. A space must not split a word: `TAG=${{ vars.TAG }} make` would run its rest."""
    before = place.string[max(0, place.start() - 1) : place.start()]
    return bool(PLAIN_WORDS.fullmatch(value)) and (" " not in value or before in " \t\n\"'")


def problems_of(values: Any) -> Iterator[Problem]:
    """Of what a file of variables holds. None of them quotes a value."""
    if not isinstance(values, dict):
        yield Problem((), f"{HOW_TO_SET}, and not NAME=value" if "=" in str(values) else HOW_TO_SET)
        return
    for name, value in values.items():
        if not is_variable_name(name):
            yield Problem((name,), NAME_RULE)
        elif value is None:
            yield Problem((name,), 'has no value; write "" for an empty one')
        elif not isinstance(value, str):
            yield Problem((name,), "must be text, not a list or a mapping; put it in quotes")
        else:
            yield from unstorable(value, name)


def escaped(value: Any) -> Any:
    """For writing into a file: a text that looks like a variable then reads back as it is."""
    if OPENING not in repr(value):
        return value
    if isinstance(value, dict):
        return {escaped(key): escaped(item) for key, item in value.items()}
    return [*map(escaped, value)] if isinstance(value, list) else VARIABLE.sub(r"$\g<0>", value)
