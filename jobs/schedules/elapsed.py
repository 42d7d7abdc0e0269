"""Lengths of time, rounded for reading at a glance: `250 ms`, `1.5 s`, `1 h 2 min`."""

from datetime import timedelta

UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def in_units(seconds: float, most: int) -> str:
    """Rounded down to its `most` largest units: 3,725 s in two units is `1 h 2 min`."""
    rest, parts = int(seconds), list[tuple[int, str]]()
    for size, unit in UNITS:
        amount, rest = divmod(rest, size)
        if amount or parts:
            parts.append((amount, unit))
    return " ".join(f"{amount:,} {unit}" for amount, unit in parts[:most] if amount)


def duration(span: timedelta | float | None) -> str:
    if not isinstance(span, timedelta | float | int):
        return "\N{EN DASH}"
    seconds = max(0, span.total_seconds() if isinstance(span, timedelta) else span)
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s".replace(".0", "") if seconds < 60 else in_units(seconds, 2)
