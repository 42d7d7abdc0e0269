"""Bytes to plain data, through libyaml's events, within limits. JSON is read as the YAML it is.

PyYAML's own loaders guess types, let a repeated key win in silence, and recurse without a limit.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import yaml
from yaml.reader import ReaderError

from jobs.jobfile.values import LITERAL, NULLS, Literal

LARGEST_JOB_FILE = 32 * 1024 * 1024
DEEPEST_NESTING = 40
MOST_KEYS = 10_000
# Limits what aliases expand to: a value counts as this many bytes on top of its text.
VALUE_WEIGHT = 16

JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')
# What JSON allows in a string and YAML does not, or reads as a line break. An escaped backslash
# is matched so that what follows it is not taken for an escape.
JSON_ONLY = re.compile(
    rb"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w"
    rb"|\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8\xa9]|\xef\xbf[\xbe\xbf]"
)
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
# Stray characters from pasting. The parser reports them on that line or the next.
PASTED = {
    "\N{NO-BREAK SPACE}": "replace the no-break space with a plain one",
    "```": "remove the ``` lines",
    " // ": "a comment starts with #",
}


class Unreadable(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line, self.cause = line, cause


def as_yaml(content: bytes) -> bytes:
    """JSON respelt so that a YAML parser reads the same values, on the same lines."""
    if not JSON_START.match(content):
        return content
    return JSON_ONLY.sub(_escaped, content.replace(b"\t", b" "))


def _escaped(found: re.Match[bytes]) -> bytes:
    return b"\\U%08x" % ord(json.loads(b'"%s"' % found[0]))


def load(content: bytes) -> Any:
    try:
        with _located(content):
            return _Builder(content).document()
    except Unreadable as error:
        line = error.line
        near = b" ".join([b"", *content.split(b"\n", line)[max(0, line - 2) : line]])
        hints = [hint for sign, hint in PASTED.items() if sign.encode() in near]
        raise Unreadable(line, "; ".join([error.cause, *hints])) from None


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
        line = content.count(b"\n", 0, error.position) + 1
        raise Unreadable(line, f"{error.reason}; save the file as plain UTF-8 text") from None
    except yaml.MarkedYAMLError as error:
        line, cause = error.problem_mark.line + 1 if error.problem_mark else 1, f"{error.problem}"
        if error.context_mark and error.context_mark.line + 1 != line:
            cause += f" {error.context} that starts on line {error.context_mark.line + 1}"
        hints = [hint for sign, hint in HINTS.items() if sign in f"{error.context} {cause}"]
        raise Unreadable(line, "; ".join([cause, *hints])) from None


def _at(event: Any, cause: str) -> Unreadable:
    return Unreadable(event.start_mark.line + 1, cause)


class _Builder:
    def __init__(self, content: bytes) -> None:
        self._next: Any = yaml.CBaseLoader(content).get_event
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._repeated = 0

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

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event, depth)
        if event.tag and event.tag != "tag:yaml.org,2002:str":
            raise _at(event, "tags are not supported; put a value that starts with ! in quotes")
        if kind is yaml.ScalarEvent:
            value = self._scalar(event)
        elif depth == DEEPEST_NESTING:
            raise _at(event, f"is nested more than {DEEPEST_NESTING} deep")
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(event.flow_style, depth + 1)
        else:
            value = []
            while type(item := self._next()) is not yaml.SequenceEndEvent:
                value.append(self._value(item, depth + 1))
        if event.anchor:
            if event.anchor in self._anchors:
                raise _at(event, f"the anchor &{event.anchor} is defined twice")
            self._anchors[event.anchor] = (value, *measure(value))
        return value

    def _scalar(self, event: Any) -> Any:
        text = event.value
        if not event.implicit[0]:
            if "\0" in text:
                raise _at(event, "holds a NUL character")
            return text
        return None if text in NULLS else Literal(text) if LITERAL.match(text) else text

    def _mapping(self, in_braces: bool, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            if type(event) is not yaml.ScalarEvent or event.anchor or event.tag:
                raise _at(event, "a key must be plain text; quote a value that starts with {")
            if "\0" in (key := event.value):
                raise _at(event, "holds a NUL character")
            if len(own) == MOST_KEYS:
                raise _at(event, f"a mapping has more than {MOST_KEYS:,} keys")
            if key in own:
                raise _at(event, f"the key {key!r} is given twice")
            value = self._value(item := self._next(), depth)
            if value is None and in_braces and getattr(item, "value", None) == "":
                advice = "put a space after a colon, and quotes round a value that has a comma"
                raise _at(event, f"{key!r} has no value; inside {{ }}, {advice}")
            if key == "<<" and event.implicit[0]:
                merged = self._merge(event, value) | merged
            else:
                own[key] = value
        return merged | own if merged else own

    def _merge(self, event: Any, value: Any) -> dict[str, Any]:
        sources = value if isinstance(value, list) else [value]
        if not all(isinstance(source, dict) for source in sources):
            raise _at(event, "<< takes a mapping, or a list of them")
        return {key: item for source in reversed(sources) for key, item in source.items()}

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise _at(event, f"no anchor &{event.anchor} ends before this; {QUOTE_A_STAR}")
        value, weight, height = self._anchors[event.anchor]
        self._repeated += weight
        if self._repeated > LARGEST_JOB_FILE:
            raise _at(event, f"aliases repeat more than {LARGEST_JOB_FILE >> 20} MB")
        if depth + height > DEEPEST_NESTING:
            raise _at(event, f"is nested more than {DEEPEST_NESTING} deep")
        return value
