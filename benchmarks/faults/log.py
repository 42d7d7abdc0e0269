"""The suite's own record of what it asked for and what it broke.

A change takes effect at some moment between its request and the reply that confirms it, and a
request whose reply is lost is repeated until one does. So the log can't say what a setting was at
a time, only which values it may have had. A check demands what all of them demand, and allows
what any of them allows.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

# A node takes a run up to 200 ms before it is due, and a change may not reach a run that is taken.
TAKEN_AHEAD = 0.3

Setting = tuple[str, ...]  # Such as ("job", "red/plain-0") or ("paused", "groups/red").


@dataclass
class Entry:
    """Something that happened, or lasted, between two times."""

    value: Any = None
    began: float = field(default_factory=time.time)
    ended: float = math.inf

    def touches(self, start: float, end: float) -> bool:
        return self.began <= end and start <= self.ended


class Log:
    def __init__(self) -> None:
        self.entries: defaultdict[Setting, list[Entry]] = defaultdict(list)

    def __getitem__(self, subject: Setting) -> list[Entry]:
        return self.entries.get(subject, [])

    def subjects(self, kind: str) -> list[str]:
        return [subject[1] for subject in list(self.entries) if subject[0] == kind]

    def add(self, subject: Setting, value: Any = None) -> Entry:
        self.entries[subject].append(entry := Entry(value))
        return entry

    @contextmanager
    def during(self, subject: Setting, value: Any = None) -> Iterator[Entry]:
        entry = self.add(subject, value)
        yield entry
        entry.ended = time.time()

    @contextmanager
    def changing(self, values: dict[Setting, Any]) -> Iterator[None]:
        """The block makes the change, and ends once that is certain. A setting has one changer."""
        entries = [self.add(setting, value) for setting, value in values.items()]
        yield
        for entry in entries:
            entry.ended = time.time()

    def latest(self, setting: Setting) -> Any:
        return changes[-1].value if (changes := self[setting]) else None

    def values(self, setting: Setting, start: float, end: float) -> list[Any]:
        """All that it may have been at some moment of this time. It is None until first set."""
        changes = [Entry(None, -math.inf), *self[setting]]
        gone = [change.ended + TAKEN_AHEAD for change in changes[1:]] + [math.inf]
        return [
            change.value
            for change, until in zip(changes, gone, strict=True)
            if change.began <= end and start <= until
        ]

    def within(self, subject: Setting, start: float, end: float) -> list[Entry]:
        return [entry for entry in self[subject] if entry.touches(start, end)]
