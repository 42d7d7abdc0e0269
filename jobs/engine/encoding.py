"""Text for a database whose encoding is not UTF-8, as 0.1.0 allowed.

What is only kept to be read, such as a run's output, is stored with `<U+2713>` for a character
that the encoding lacks. What will be acted on, such as a job, must not change, so it is refused.
"""

import codecs
import re
from contextlib import suppress

from django.db import DataError, connection

from jobs.exceptions import Invalid, Problem

SPELL_OUT = "tickwell.spell_out"
# Tickwell's own punctuation. No substitute has a double quote or a backslash: the text may be JSON.
SUBSTITUTES = {"“": "'", "”": "'", "…": "..."}


class Unstorable(Invalid, DataError):
    """A refusal for every interface to show, and to Django still an error of the database."""

    def __init__(self, error: DataError) -> None:
        # The server names the character by its bytes in UTF-8, in most of its messages.
        found = re.findall(r"\b0x([0-9a-f]{2})\b", str(error).partition("\n")[0])
        character = bytes.fromhex("".join(found)).decode(errors="replace")
        what = f"the character {character!r}" if character else "a character of this text"
        message = f"the database's encoding, {server_encoding()}, can't store {what}"
        super().__init__([Problem((), message)])


def server_encoding() -> str:
    """The server reports it on connecting, so this costs no round trip."""
    if connection.connection is None or connection.connection.closed:
        with connection.cursor():
            pass
    return str(connection.connection.info.parameter_status("server_encoding"))


def storable(text: str) -> str:
    # SQL_ASCII stores any bytes.
    if text.isascii() or (encoding := server_encoding()) in ("UTF8", "SQL_ASCII"):
        return text
    codec = "ascii"
    with suppress(LookupError):  # Python knows all but two, by nearly the same names.
        codec = codecs.lookup(encoding.replace("WIN", "cp").replace("KOI8", "koi8_")).name
    return text.encode(codec, SPELL_OUT).decode(codec)


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end]
    return "".join(SUBSTITUTES.get(one, f"<U+{ord(one):04X}>") for one in lacking), error.end


codecs.register_error(SPELL_OUT, _spell_out)
