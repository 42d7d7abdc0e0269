"""Where the labels of a track's flags go, so that none is printed over another.

The server does not know how wide the timeline will be drawn. So each label gets a stretch of the
track to itself, and the browser cuts the text to that. A small screen has room for fewer labels, so
they are laid out twice, and the stylesheet shows one of the two.
"""

from collections.abc import Sequence
from typing import NamedTuple

from jobs.pages.charts import percent

NARROWEST = {"wide": 0.14, "narrow": 0.5}  # The least share of the track that a label gets.


class Room(NamedTuple):
    screen: str
    side: str  # Of its flag: "before" or "after".
    x: str
    width: str


def rooms_for(flags: Sequence[float], screen: str) -> list[Room | None]:
    """Flags are given newest first, from 1 down to 0. Of two that are close, the newer is named."""
    narrowest = NARROWEST[screen]
    named: list[int] = []
    for index, at in enumerate(flags):
        # A flag at the track's start has its label after it, so the gap has to hold two.
        needed = narrowest if at >= narrowest else 2 * narrowest
        if not named or flags[named[-1]] - at >= needed:
            named.append(index)
    rooms: list[Room | None] = [None] * len(flags)
    taken = 0.0
    for index, newer in reversed(list(zip(named, [None, *named], strict=False))):
        at = flags[index]
        if at >= narrowest:
            side, start, end = "before", taken, at
        else:
            side, start, end = "after", at, 1 if newer is None else (at + flags[newer]) / 2
        rooms[index], taken = Room(screen, side, percent(start), percent(end - start)), end
    return rooms
