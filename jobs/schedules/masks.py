"""Sets of seconds, held as the bits of an integer: bit n is the nth second from some start.

A day of slots is one such mask, however many they are. Applying a calendar to it is an AND, and
counting it is bit_count, so nothing has to walk from one instant to the next.
"""

from collections.abc import Iterator

DAY = 86_400
WHOLE_DAY = (1 << DAY) - 1


def span(start: int, end: int) -> int:
    """Every second in [start, end)."""
    start = max(start, 0)
    return ((1 << end - start) - 1) << start if end > start else 0


def shifted(mask: int, seconds: int) -> int:
    if not seconds:
        return mask
    return mask << seconds if seconds > 0 else mask >> -seconds


def before(mask: int, end: int) -> int:
    return mask if mask.bit_length() <= end else mask & span(0, end)


def without(mask: int, other: int) -> int:
    return mask ^ (mask & other) if other else mask


def grid(start: int, end: int, step: int) -> int:
    """The seconds of range(start, end, step)."""
    if start >= end:
        return 0
    mask = 1
    while step < end - start:
        mask |= mask << step
        step *= 2
    return before(mask, end - start) << start


def earliest(mask: int) -> int:
    """The lowest second in a mask that is not empty."""
    # Arithmetic on a whole day's bits is slow, and a busy schedule has a slot in the first 64.
    low = mask & 0xFFFF_FFFF_FFFF_FFFF or mask
    return (low ^ (low - 1)).bit_length() - 1


def backwards(mask: int) -> Iterator[int]:
    """Its seconds, the latest first."""
    digits = f"{mask:b}"
    place = digits.find("1")
    while place >= 0:
        yield len(digits) - 1 - place
        place = digits.find("1", place + 1)
