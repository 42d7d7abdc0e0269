"""A process's output as a terminal would show it: in colour, and with progress bars redrawn."""

import re
from collections.abc import Iterator
from functools import lru_cache

from django.utils.html import format_html, format_html_join
from rich.ansi import AnsiDecoder
from rich.color import ColorSystem
from rich.style import Style

# Every escape sequence but a well-formed change of style. They move the cursor, set the window's
# title and the like, and mean nothing on a page.
OTHER_ESCAPES = re.compile(
    r"\x1b(?!\[[0-9;]{0,64}m)(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*\x07?|[ -/]*[0-~])?"
)
ATTRIBUTES = ("bold", "dim", "italic", "underline", "strike")


def as_html(output: str) -> str:
    """The text stays text. Styles become classes, since the pages allow no inline style."""
    pieces = (
        format_html('<span class="{}">{}</span>', classes, text) if classes else text
        for text, classes in _pieces(output)
    )
    return format_html_join("", "{}", zip(pieces))


def _pieces(output: str) -> Iterator[tuple[str, str]]:
    if "\x1b" not in output and "\r" not in output:
        yield output, ""
        return
    decoder = AnsiDecoder()
    for number, written in enumerate(OTHER_ESCAPES.sub("", output).split("\n")):
        yield "\n" if number else "", ""
        # Each carriage return starts the line again. Earlier drafts still set the style.
        drafts = [decoder.decode_line(draft) for draft in written.split("\r")]
        line = next(filter(None, reversed(drafts)), drafts[0])
        text, done = line.plain, 0
        for start, end, style in line.spans:
            yield from ((text[done:start], ""), (text[start:end], _classes(style)))
            done = end
        yield text[done:], ""


@lru_cache(maxsize=1024)
def _classes(style: Style) -> str:
    """Any colour becomes the nearest of the sixteen that the stylesheet has."""
    colours = {"fg": style.color, "bg": style.bgcolor}
    classes = [
        f"{side}-{colour.downgrade(ColorSystem.STANDARD).number}"
        for side, colour in colours.items()
        if colour and not colour.is_default
    ]
    return " ".join(classes + [name for name in ATTRIBUTES if getattr(style, name)])
