"""The lines at which places are written. Only a refusal needs them, so the file is read again."""

from collections.abc import Collection
from typing import Any

import yaml

from jobs.exceptions import Place

NESTING = {
    yaml.MappingStartEvent: 1,
    yaml.SequenceStartEvent: 1,
    yaml.MappingEndEvent: -1,
    yaml.SequenceEndEvent: -1,
}


def lines_of(content: bytes, places: Collection[Place]) -> dict[Place, int]:
    """For each place its line, or that of the nearest enclosing value that the file has."""
    search = _Search(content, places)
    return {
        place: next(search.lines[part] for part in _enclosing(place) if part in search.lines)
        for place in places
    }


def _enclosing(place: Place) -> list[Place]:
    return [place[:length] for length in range(len(place), -1, -1)]


class _Search:
    """It keeps nothing of what it passes, and stops after the last place."""

    def __init__(self, content: bytes, places: Collection[Place]) -> None:
        self.lines: dict[Place, int] = {(): 1}
        self._next: Any = yaml.CBaseLoader(content).get_event
        self._on_the_way = {part for place in places for part in _enclosing(place)}
        self._unfound = set(places)
        while self._unfound and (event := self._next()):
            if type(event) in NESTING:
                self._visit((), event, event)

    def _visit(self, place: Place, start: Any, value: Any) -> None:
        """`start` is the value's key, or the value itself where it has none."""
        if place not in self._on_the_way:
            depth = NESTING.get(type(value), 0)
            while depth:
                depth += NESTING.get(type(self._next()), 0)
            return
        self.lines[place] = start.start_mark.line + 1
        self._unfound.discard(place)
        position = 0
        while self._unfound and type(value) in NESTING:
            if NESTING.get(type(item := self._next())) == -1:
                break
            if type(value) is yaml.MappingStartEvent:
                self._visit((*place, item.value), item, self._next())
            else:
                self._visit((*place, position), item, item)
            position += 1
        self._unfound -= {other for other in self._unfound if other[: len(place)] == place}
