"""No-break spaces and their like, which come with text pasted from a web page or a chat.

People see a space, and YAML sees a letter, so `a: 1` written with one is a single word. Inside a
text they do no harm. To tell which is which, the file is parsed with plain spaces in their place:
one that then lies outside every value and comment was meant as a plain space.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from typing import Any

import yaml

from jobs.jobfile.text import Unreadable

ODD = "\xa0\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff"
BREAKS = "\n\r\x85\u2028\u2029"  # YAML's, by which it counts lines.
ODD_SPACE = re.compile(f"[{ODD}]")
OUTSIDE_COMMENTS = re.compile(f"(?:[^#{ODD}]++|#[^{BREAKS}]*+)*+([{ODD}])")


class MisplacedSpace(Unreadable):
    def __init__(self, line: int, space: str) -> None:
        super().__init__(line, f"has a {name_of(space)}; replace it with a plain space")


def name_of(space: str) -> str:
    return f"{unicodedata.name(space).lower()} (U+{ord(space):04X})"


def checked_events(text: str) -> Iterator[Any]:
    """The text's events with plain spaces for odd ones, up to the first that is misplaced."""
    offset_of, value_ended = _Offsets(text).of, 0
    for event in yaml.parse(ODD_SPACE.sub(" ", text), yaml.CBaseLoader):
        if (is_last := type(event) is yaml.StreamEndEvent) or type(event) is yaml.ScalarEvent:
            value_starts = len(text) if is_last else offset_of(event.start_mark)
            if found := OUTSIDE_COMMENTS.match(text, value_ended, value_starts):
                line = text.count("\n", 0, found.end()) + 1
                raise MisplacedSpace(line, found[1])
            value_ended = value_starts if is_last else offset_of(event.end_mark)
        yield event


class _Offsets:
    """Where the parser's marks are in the text. They must be asked for in order."""

    def __init__(self, text: str) -> None:
        self._breaks = re.finditer(f"\r\n|[{BREAKS}]", text)
        self._line = self._line_start = 0

    def of(self, mark: Any) -> int:
        for found in islice(self._breaks, mark.line - self._line):
            self._line_start = found.end()
        self._line = mark.line
        return self._line_start + int(mark.column)
