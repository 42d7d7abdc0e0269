"""The ways in which programs write one character that is not a plain letter or digit."""

import html
import json
from collections.abc import Callable, Iterator
from functools import partial
from html.entities import codepoint2name
from urllib.parse import quote

BY_NAME = {
    "\a": [r"\a"],
    "\b": [r"\b"],
    "\t": [r"\t"],
    "\n": [r"\n", "\r\n"],
    "\v": [r"\v"],
    "\f": [r"\f"],
    "\r": [r"\r"],
    "\x1b": [r"\e", r"\E"],
    " ": ["+"],  # In a form.
    '"': ['""'],  # In CSV.
    "'": ["''", "'\\''", "'\"'\"'", "&apos;"],  # In SQL, in a shell's quotes, and in XML.
}

# Text is often escaped twice: JSON in a JSON string, a URL in a query, a command in a log's line.
SECOND_ESCAPES: tuple[Callable[[str], str], ...] = (
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text)[1:-1].replace("/", r"\/").replace("&", r"\u0026"),
    lambda text: text.replace("\\", "\\\\").replace("'", r"\'"),
    partial(quote, safe=""),
    html.escape,
)


def spellings_of(character: str) -> tuple[bytes, ...]:
    once = {character, *_escaped(character)}
    twice = {escape(spelling) for spelling in once for escape in SECOND_ESCAPES}
    return tuple(spelling.encode() for spelling in once | twice)


def _escaped(character: str) -> Iterator[str]:
    code, utf8 = ord(character), character.encode()
    yield from BY_NAME.get(character, ())
    yield f"\\{character}"
    yield utf8.decode("latin-1")  # How a server reads a header.
    yield "".join(f"\\{byte:03o}" for byte in utf8)
    yield from (f"&#{code};", f"&#{code:03};")
    if code in codepoint2name:
        yield f"&{codepoint2name[code]};"
    for case in (str.lower, str.upper):
        number = case(f"{code:x}")
        yield from (f"&#x{number};", f"\\x{number:0>2}", f"\\U{number:0>8}")
        yield from (f"\\u{{{number}}}", f"\\x{{{number}}}")
        yield "".join(
            f"\\u{unit}" for unit in case(character.encode("utf-16-be").hex(" ", 2)).split()
        )
        for mark in ("%", r"\x", "="):
            yield "".join(mark + byte for byte in case(utf8.hex(" ")).split())
