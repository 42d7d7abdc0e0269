"""The named values that a run gives to later steps and runs. What it prints is its `Output`."""

import codecs
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkstemp

from pydantic import JsonValue
from pydantic_core import from_json

from jobs.actions.attempt import Failure

Outputs = dict[str, JsonValue]

LARGEST_OUTPUTS = 256 * 1024
TOO_LARGE = "its outputs are over 256 KiB"
VARIABLE = "TICKWELL_OUTPUT"
LINE = re.compile(r"\s*(\w[\w-]*)\s*=(.*)", re.DOTALL)


def outputs_in_reply(body: bytes) -> Outputs | None:
    """Only a JSON object gives any. `body` may have been cut somewhere past the limit."""
    body = body.removeprefix(codecs.BOM_UTF8).strip()
    if not body.startswith(b"{"):
        return None
    if len(body) > LARGEST_OUTPUTS:
        raise Failure(f"{TOO_LARGE}: they are its whole reply")
    with suppress(ValueError):
        return _json_object(body)
    return None


def outputs_in_file(content: bytes) -> Outputs | None:
    """`NAME=value` lines, or one JSON object."""
    if len(content) > LARGEST_OUTPUTS:
        raise Failure(TOO_LARGE)
    try:
        text = content.decode("utf-8-sig")
        if text.lstrip().startswith("{"):
            return _json_object(text)
    except ValueError as error:
        raise Failure(f"${VARIABLE} is not a JSON object or lines of UTF-8: {error}") from None
    outputs: Outputs = {}
    for number, line in enumerate(re.split(r"\r?\n", text), 1):
        if pair := LINE.fullmatch(line):
            outputs[pair[1]] = pair[2]
        elif line.strip():
            raise Failure(f"line {number} of ${VARIABLE} is not NAME=value")
    return outputs or None


def _json_object(text: str | bytes) -> Outputs:
    found: Outputs = from_json(text, allow_inf_nan=False)
    return found


@contextmanager
def outputs_file() -> Iterator[Path | None]:
    """None on a machine with no room for one, where a command that doesn't use it still works."""
    path = None
    with suppress(OSError):
        descriptor, name = mkstemp(prefix="tickwell-output-")
        os.close(descriptor)
        path = Path(name)
    try:
        yield path
    finally:
        with suppress(OSError):
            if path:
                path.unlink()


def read_outputs(path: Path) -> Outputs | None:
    """The job may run as another user, so a link or a pipe that it put there is not followed."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Failure(f"${VARIABLE} can't be read: {error.strerror}") from None
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise Failure(f"${VARIABLE} is no longer a file")
        return outputs_in_file(os.read(descriptor, LARGEST_OUTPUTS + 1))
    finally:
        os.close(descriptor)
