"""Merges two people's edits of one definition, key by key.

A list is one value, except a list of mappings, such as a job's triggers, whose entries are merged
one by one for as long as it is certain which is which.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from jobs.exceptions import Place
from jobs.operations.saving import verb_for

Values = dict[str, Any]
ABSENT: Any = object()


class Change(NamedTuple):
    place: Place
    value: Any  # The new one, or ABSENT.

    def touches(self, place: Place) -> bool:
        """Whether it is at, inside or around that place."""
        return all(one == other for one, other in zip(self.place, place, strict=False))


class _Entries(NamedTuple):
    kept: dict[int, Any]  # By the position that each had, edited or not.
    added: list[Any]


def changes(old: Any, new: Any, place: Place = ()) -> Iterator[Change]:
    if _same(old, new):
        return
    if old is ABSENT and new and isinstance(new, dict | list):  # An empty one is not stored.
        old = type(new)()
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from changes(old.get(key, ABSENT), new.get(key, ABSENT), (*place, key))
    elif entries := _follow(old, new):
        for position, entry in enumerate(old):
            yield from changes(entry, entries.kept.get(position, ABSENT), (*place, position))
        for position, entry in enumerate(entries.added, len(old)):
            yield Change((*place, position), entry)
    else:
        yield Change(place, new)


class Merge:
    """`clashes` are the places that both changed, differently. `result` has one side's there."""

    def __init__(self, opened: Any, mine: Any, theirs: Any, *, prefer_mine: bool) -> None:
        self.prefer_mine = prefer_mine
        self.clashes: list[Place] = []
        self.result = self._merged(opened, mine, theirs, ())

    def _merged(self, opened: Any, mine: Any, theirs: Any, place: Place) -> Any:
        if _same(opened, mine) or _same(mine, theirs):
            return theirs
        if _same(opened, theirs):
            return mine
        if isinstance(mine, dict) and isinstance(theirs, dict):
            return self._mapping(opened if isinstance(opened, dict) else {}, mine, theirs, place)
        before = [] if opened is ABSENT else opened
        if (my := _follow(before, mine)) and (their := _follow(before, theirs)):
            return self._list(before, my, their, place)
        return self._clash(mine, theirs, place)

    def _mapping(self, opened: Values, mine: Values, theirs: Values, place: Place) -> Values:
        merged = {}
        for key in theirs | mine:
            before, my, their = (side.get(key, ABSENT) for side in (opened, mine, theirs))
            if (value := self._merged(before, my, their, (*place, key))) is not ABSENT:
                merged[key] = value
        return merged

    def _list(self, opened: list[Any], mine: _Entries, theirs: _Entries, place: Place) -> list[Any]:
        """An entry clashes as a whole: one person's cron must not get the other's dialect."""
        merged = []
        for position, before in enumerate(opened):
            my, their = mine.kept.get(position, ABSENT), theirs.kept.get(position, ABSENT)
            inner = Merge(before, my, their, prefer_mine=self.prefer_mine)
            entry = self._clash(my, their, (*place, position)) if inner.clashes else inner.result
            if entry is not ABSENT:
                merged.append(entry)
        return merged + theirs.added + [entry for entry in mine.added if entry not in theirs.added]

    def _clash(self, mine: Any, theirs: Any, place: Place) -> Any:
        self.clashes.append(place)
        return mine if self.prefer_mine else theirs


def _follow(old: Any, new: Any) -> _Entries | None:
    """What became of each entry of a list of mappings, or None if that is not certain."""
    if not all(isinstance(s, list) and all(isinstance(e, dict) for e in s) for s in (old, new)):
        return None
    kept, unknown = {}, dict(enumerate(new))
    for position, entry in enumerate(old):
        if (
            at := next((n for n, other in unknown.items() if _same(entry, other)), None)
        ) is not None:
            kept[position] = unknown.pop(at)
    missing = [position for position in range(len(old)) if position not in kept]
    if unknown and not all(position in unknown for position in missing):
        return None
    kept |= {position: unknown.pop(position) for position in missing if position in unknown}
    return _Entries(kept, list(unknown.values()))


def _same(one: Any, other: Any) -> bool:
    return verb_for([one], [other]) == "unchanged"
