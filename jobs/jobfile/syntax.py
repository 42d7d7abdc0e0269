"""Bytes to plain data, through libyaml's events, within limits. JSON is read as the YAML it is.

PyYAML's own loaders guess types, let a repeated key win in silence, and recurse without a limit.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import yaml
from yaml.reader import ReaderError

from jobs.jobfile import spaces
from jobs.jobfile.inputs import LARGEST_JOB_FILE
from jobs.jobfile.text import NO_COMMENTS, SAVE_AS_UTF8, Unreadable, is_json, line_at
from jobs.jobfile.values import LITERAL, NULLS, Literal
from jobs.specs.json_body import DEEPEST_NESTING

MOST_KEYS = 10_000
MOST_ENTRIES = 100_000
# Limits what aliases expand to: a value counts as this many bytes on top of its text.
VALUE_WEIGHT = 16

JSON_COMMENT = re.compile(r"(^(true|false|null|[-+.\deE]*)|\s)/[/*]")
MERGE_CONFLICT = re.compile(rb"^<{7} ", re.MULTILINE)
QUOTE_A_STAR = 'put a value that starts with * in quotes, as in "*/5 * * * *"'
HINTS = {
    "while scanning an alias": QUOTE_A_STAR,
    "cannot start any token": "indent with spaces, and quote a value that starts with @, % or `",
    "tab character": "indent with spaces",
    "mapping values are not allowed": "check the indentation, and quote a value that has ': '",
    "did not find expected ',' or": "inside { } or [ ], quote a value that has any of , { } [ ]",
    "did not find expected key": "check the indentation and the quotes",
    "unknown escape character": "in double quotes write \\\\ for \\, or use single quotes",
}


# Gives the text to use for a scalar's event that has ${{ in it, given whether it is a key.
Fill = Callable[[Any, bool], str]


@dataclass
class Growth:
    """How much has been added to what was written. Its limits hold for several files together."""

    by_aliases: int = 0
    by_defaults: int = 0


def load(content: bytes, fill: Fill | None = None, growth: Growth | None = None) -> Any:
    """The content is what `text.as_yaml` gave."""
    _refuse_misplaced_spaces(content)
    try:
        with _located(content):
            events = yaml.CBaseLoader(content).get_event
            return _Builder(events, is_json(content), fill, growth).document()
    except spaces.MisplacedSpace:
        raise
    except Unreadable as error:
        raise _blaming_pasted(error, content) from None


def _blaming_pasted(error: Unreadable, content: bytes) -> Unreadable:
    """The parser reports stray characters from pasting on their line or on the next."""
    if conflict := MERGE_CONFLICT.search(content):
        return Unreadable(line_at(content, conflict.start()), "resolve this merge conflict")
    first = max(1, error.line - 1)
    near = content.split(b"\n", error.line)[first - 1 : error.line]
    for number, line in enumerate(map(bytes.decode, near), first):
        if line.startswith("```"):
            return Unreadable(number, "remove the ``` lines around the file")
        if space := spaces.ODD_SPACE.match(line.lstrip(" ")):
            return spaces.MisplacedSpace(number, space[0])
        if space := spaces.ODD_SPACE.search(line):
            hint = f"line {number} has a {spaces.name_of(space[0])}"
            return Unreadable(error.line, f"{error.cause}; {hint}")
        if re.search("(^| )/[/*] ", line) and error.cause != NO_COMMENTS:
            return Unreadable(error.line, f"{error.cause}; a comment starts with #")
    return error


def _refuse_misplaced_spaces(content: bytes) -> None:
    """The builder draws the events, so that this reading too ends at the first limit."""
    if not content.isascii() and spaces.ODD_SPACE.search(text := content.decode()):
        try:
            _Builder(spaces.checked_events(text).__next__, is_json=False).document()
        except spaces.MisplacedSpace:
            raise
        except (Unreadable, yaml.YAMLError):
            pass  # If the file as it was written has this fault too, its own reading says so.


def measure(value: Any) -> tuple[int, int]:
    """Its weight, which is roughly its size in bytes, and its depth."""
    if not isinstance(value, dict | list):
        return VALUE_WEIGHT + len(value or ""), 0
    parts = [*map(measure, [*value, *value.values()] if isinstance(value, dict) else value)]
    deepest = max((depth for _, depth in parts), default=0)
    return VALUE_WEIGHT + sum(weight for weight, _ in parts), deepest + 1


@contextmanager
def _located(content: bytes) -> Iterator[None]:
    try:
        yield
    except ReaderError as error:
        line = line_at(content, error.position)
        raise Unreadable(line, f"{error.reason}; {SAVE_AS_UTF8}") from None
    except yaml.MarkedYAMLError as error:
        line, cause = error.problem_mark.line + 1 if error.problem_mark else 1, f"{error.problem}"
        if error.context_mark and error.context_mark.line + 1 != line:
            cause += f" {error.context} that starts on line {error.context_mark.line + 1}"
        hints = [hint for sign, hint in HINTS.items() if sign in f"{error.context} {cause}"]
        raise Unreadable(line, "; ".join([cause, *hints])) from None


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _at(event: Any, cause: str) -> Unreadable:
    return Unreadable(_line(event), cause)


def _unquoted(word: str) -> str | None:
    return None if word in NULLS else Literal(word) if LITERAL.match(word) else word


class _Builder:
    """`as_json` marks the value of a "quoted key" in braces: JSON, perhaps pasted into YAML."""

    def __init__(
        self,
        next_event: Callable[[], Any],
        is_json: bool,
        fill: Fill | None = None,
        growth: Growth | None = None,
    ) -> None:
        self._next, self._is_json, self._fill = next_event, is_json, fill
        # Words repeat, and a copy of a short one takes many times its size.
        self._unquoted = lru_cache(maxsize=4096)(_unquoted)
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._growth = growth or Growth()

    def document(self) -> Any:
        documents = []
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if not isinstance(event, yaml.DocumentStartEvent):
                continue
            if (document := self._value(self._next(), 0)) is not None:
                documents.append(document)
            if len(documents) > 1:
                raise _at(event, "a second document starts here; put all the jobs in one list")
        return documents[0] if documents else None

    def _value(self, event: Any, depth: int, as_json: bool = False) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event, depth)
        if event.tag and event.tag != "tag:yaml.org,2002:str":
            raise _at(event, "tags are not supported; put a value that starts with ! in quotes")
        if kind is yaml.ScalarEvent:
            value = self._scalar(event, as_json)
        elif depth == DEEPEST_NESTING:
            raise _at(event, f"is nested more than {DEEPEST_NESTING} deep")
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(event.flow_style, depth + 1)
        else:
            value = self._list(event, depth + 1, as_json)
        if event.anchor:
            if event.anchor in self._anchors:
                raise _at(event, f"the anchor &{event.anchor} is defined twice")
            self._anchors[event.anchor] = (value, *measure(value))
        return value

    def _scalar(self, event: Any, as_json: bool) -> Any:
        text = event.value
        if not event.implicit[0]:
            if "\0" in text:
                raise _at(event, "holds a NUL character")
            return self._fill(event, False) if "${{" in text and self._fill else text
        value = self._unquoted(text)
        if as_json and type(value) is str:
            if JSON_COMMENT.search(text):
                raise _at(event, NO_COMMENTS)
            if self._is_json:
                advice = "put text in double quotes, and commas between values"
                raise _at(event, f"{text[:60]!r} is not JSON; {advice}")
        return self._fill(event, False) if "${{" in text and self._fill else value

    def _list(self, start: Any, depth: int, as_json: bool) -> list[Any]:
        entries: list[Any] = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            if len(entries) == MOST_ENTRIES:
                raise _at(start, f"a list has more than {MOST_ENTRIES:,} entries")
            entries.append(self._value(event, depth, as_json))
        return entries

    def _mapping(self, in_braces: bool, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._key(event, in_braces)
            if len(own) == MOST_KEYS:
                raise _at(event, f"a mapping has more than {MOST_KEYS:,} keys")
            if key in own:
                raise _at(event, f"the key {key!r} is given twice")
            value = self._value(item := self._next(), depth, in_braces and event.style == '"')
            if value is None and in_braces and getattr(item, "value", None) == "":
                advice = "put a space after a colon, and quotes round a value that has a comma"
                raise _at(event, f"{key!r} has no value; inside {{ }}, {advice}")
            if key == "<<" and event.implicit[0]:
                merged = self._merge(event, value) | merged
            else:
                own[key] = value
        return merged | own if merged else own

    def _key(self, event: Any, in_braces: bool) -> str:
        if type(event) is not yaml.ScalarEvent or event.anchor or event.tag:
            raise _at(event, "a key must be plain text; quote a value that starts with {")
        key: str = event.value
        if "\0" in key:
            raise _at(event, "holds a NUL character")
        if in_braces and event.implicit[0] and key.startswith(("//", "/* ")):
            raise _at(event, NO_COMMENTS)
        if not key.isascii() and event.implicit[0] and spaces.ODD_SPACE.match(key):
            raise spaces.MisplacedSpace(_line(event), key[0])
        return self._fill(event, True) if "${{" in key and self._fill else key

    def _merge(self, event: Any, value: Any) -> dict[str, Any]:
        sources = value if isinstance(value, list) else [value]
        if not all(isinstance(source, dict) for source in sources):
            raise _at(event, "<< takes a mapping, or a list of them")
        return {key: item for source in reversed(sources) for key, item in source.items()}

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise _at(event, f"no anchor &{event.anchor} ends before this; {QUOTE_A_STAR}")
        value, weight, height = self._anchors[event.anchor]
        self._growth.by_aliases += weight
        if self._growth.by_aliases > LARGEST_JOB_FILE:
            raise _at(event, f"aliases repeat more than {LARGEST_JOB_FILE >> 20} MB")
        if depth + height > DEEPEST_NESTING:
            raise _at(event, f"is nested more than {DEEPEST_NESTING} deep")
        return value
