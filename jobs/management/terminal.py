"""What commands print. Control characters in users' and jobs' text are shown as escapes."""

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from jobs.exceptions import as_sentence

# Control characters but for tab and newline, and those that reorder a line.
UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
COLOURS = {
    "green": ("succeeded", "alive"),
    "red": ("failed", "timed_out", "lost", "dead"),
    "yellow": ("missed", "expired", "draining", "paused"),
    "cyan": ("running",),
}
STYLES = {state: colour for colour, states in COLOURS.items() for state in states}


def printable(text: str) -> str:
    text = UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
    return text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)


def remark(text: str) -> None:
    """For the person, on standard error, so that a script's output stays clean."""
    print(printable(text), file=sys.stderr, flush=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        remark(f"Warning: {as_sentence(warning)}")


def print_json(rows: object) -> None:
    text = json.dumps(rows, ensure_ascii=False, separators=(",", ":"), default=_as_json)
    text = UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    sys.stdout.buffer.write(f"{text}\n".encode())


def _as_json(value: object) -> object:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value)


def moment(text: str | None) -> datetime | None:
    """A time from the API, for a table's cell."""
    return datetime.fromisoformat(text) if text else None


def shortened(value: Any, most: int) -> str:
    """Text as it is and anything else as JSON, in at most so many characters."""
    from jobs.actions.placeholders import as_text

    text = as_text(value)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def short_item(item: Any) -> str:
    return shortened(item, 40)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], if_empty: str) -> None:
    """A row is one line, whole, so that `grep` and `less -S` work on it."""
    if not (cells := [[*map(_cell, row)] for row in rows]):
        remark(if_empty)
        return
    table = [headings, *cells]
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]
    padded = [
        [text + " " * (n - _width(text)) for text, n in zip(row, widths, strict=True)]
        for row in table
    ]
    # rich decides on colour, but it is slow to load, and without one of these it would use none.
    if sys.stdout.isatty() or any(map(os.environ.get, ("FORCE_COLOR", "TTY_COMPATIBLE"))):
        _print_in_colour(padded)
    else:
        sys.stdout.writelines(f"{'  '.join(row).rstrip()}\n" for row in padded)


def _print_in_colour(table: list[list[str]]) -> None:
    from rich.console import Console
    from rich.text import Text

    console, headings = Console(soft_wrap=True), table[0]
    for row in table:
        styles = (
            "bold" if row is headings else STYLES.get(text.rstrip(), "") if name == "STATE" else ""
            for name, text in zip(map(str.rstrip, headings), row, strict=True)
        )
        line = Text("  ").join(map(Text, row, styles))
        line.rstrip()
        console.print(line)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
    return "-" if value is None else printable(" ".join(str(value).split()))
