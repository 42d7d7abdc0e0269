"""Schedulers that add months to their last run, and so never get back a day that a month lacked."""

from calendar import monthrange
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

LEAP_CYCLE = 48  # In this many steps, any interval has met the shortest month that it ever will.


class Slide(NamedTuple):
    turn: int  # How many slots come before it.
    at: datetime


def sliding_days(wall: datetime, months: int) -> Iterator[Slide]:
    """The start, and each slot where a short month moves the day earlier for good."""
    yield Slide(0, wall)
    first = wall.year * 12 + wall.month - 1
    for turn in range(1, LEAP_CYCLE + 1):
        year, month = divmod(first + turn * months, 12)
        if (length := monthrange(year, month + 1)[1]) < wall.day:
            yield Slide(turn, wall := wall.replace(year=year, month=month + 1, day=length))
