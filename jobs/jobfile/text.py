"""A file's bytes, in any Unicode encoding and as YAML or JSON, made into UTF-8 YAML."""

import json
import re

from jobs.jobfile.inputs import LARGEST_JOB_FILE

SAVE_AS_UTF8 = "save the file as plain UTF-8 text"
NO_COMMENTS = "JSON has no comments; remove this one, or start it with # as in YAML"

JSON_START = re.compile(rb'\s*+(?:\{\s*+"|\{?\s*+/[/*])')
# What JSON allows in a string and YAML does not, or reads as a line break. An escaped backslash
# is matched so that what follows it is not taken for an escape.
JSON_ONLY = re.compile(
    rb"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w"
    rb"|\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8\xa9]|\xef\xbf[\xbe\xbf]"
)
# Passes over strings, YAML's comments, and the slashes of an unquoted address or path.
UP_TO_A_COMMENT = re.compile(
    rb'(?:[^"#/]++|"(?:[^"\\]++|\\.)*+"|#[^\r\n]*+|(?<=[a-z:])/++|/(?![/*]))*+/[/*]'
)


class Unreadable(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line, self.cause = line, cause


def line_at(content: bytes, position: int) -> int:
    return content.count(b"\n", 0, position) + 1


def is_json(content: bytes) -> bool:
    return bool(JSON_START.match(content))


def decoded(content: bytes) -> str:
    if len(content) > LARGEST_JOB_FILE:
        raise Unreadable(1, f"is larger than {LARGEST_JOB_FILE >> 20} MB; split it by group")
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = line_at(error.object, error.start)
        raise Unreadable(line, f"{error.reason}; {SAVE_AS_UTF8}") from None


def as_yaml(content: bytes) -> bytes:
    """JSON is respelt so that a YAML parser reads the same values, on the same lines."""
    content = decoded(content).encode()
    if not is_json(content):
        return content
    if comment := UP_TO_A_COMMENT.match(content):
        raise Unreadable(line_at(content, comment.end()), NO_COMMENTS)
    return JSON_ONLY.sub(_escaped, content.replace(b"\t", b" "))


def _escaped(found: re.Match[bytes]) -> bytes:
    return b"\\U%08x" % ord(json.loads(b'"%s"' % found[0]))
