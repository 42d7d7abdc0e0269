"""Parts of the week as people type them: a daily window, and a choice of weekdays."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from jobs.exceptions import suggestion
from jobs.schedules.masks import DAY
from jobs.schedules.words import WEEKDAYS, clock

_TIME = r"([0-9]{1,2}):([0-5][0-9])(?::([0-5][0-9]))?"
_WINDOW = re.compile(rf"{_TIME} ?(?:-|\N{{EN DASH}}|to) ?{_TIME}")
_SHORT_NAMES = [name[:3].lower() for name in WEEKDAYS]
_NUMBERS = {
    name[:length].lower(): number for number, name in enumerate(WEEKDAYS) for length in range(3, 10)
}


@dataclass(frozen=True)
class Window:
    """In seconds from midnight. One that runs overnight closes past the length of a day."""

    opens: int
    closes: int

    def __str__(self) -> str:
        return f"{clock(self.opens)}-{clock(self.closes - DAY * (self.closes > DAY))}"


def _parse_window(value: object) -> Window:
    if not (match := _WINDOW.fullmatch(str(value).strip())):
        raise ValueError("write a daily window like 09:00-17:00")
    opens, closes = (
        int(hour) * 3600 + int(minute) * 60 + int(second or 0)
        for hour, minute, second in (match.groups()[:3], match.groups()[3:])
    )
    if opens >= DAY or closes > DAY:
        raise ValueError("a window lies between 00:00 and 24:00")
    if opens == closes:
        raise ValueError("the window opens and closes at the same time")
    return Window(opens, closes + DAY * (closes < opens))


def _weekday(word: str) -> int:
    if word.isdigit():
        raise ValueError(f"systems disagree on which day is {word}; write names such as mon")
    if word not in _NUMBERS:
        raise ValueError(f"{word!r} is not a weekday{suggestion(word, _SHORT_NAMES)}")
    return _NUMBERS[word]


def _parse_weekdays(value: object) -> frozenset[int]:
    items = value if isinstance(value, list | tuple) else str(value).split(",")
    weekdays: set[int] = set()
    for item in items:
        start, dash, end = str(item).lower().partition("-")
        first, last = _weekday(start.strip()), _weekday((end if dash else start).strip())
        weekdays.update((first + step) % 7 for step in range((last - first) % 7 + 1))
    return frozenset(weekdays)


DailyWindow = Annotated[
    Window,
    PlainValidator(_parse_window),
    PlainSerializer(Window.__str__),
    WithJsonSchema({"type": "string", "examples": ["09:00-17:00"]}),
]
Weekdays = Annotated[
    frozenset[int],  # Monday is 0
    PlainValidator(_parse_weekdays),
    PlainSerializer(lambda weekdays: [_SHORT_NAMES[number] for number in sorted(weekdays)]),
    WithJsonSchema({"type": "array", "items": {"type": "string", "enum": _SHORT_NAMES}}),
]
