"""The JSON body of a request or a message, as data that can be stored."""

from codecs import BOM_UTF8
from typing import Any

from pydantic_core import from_json

from jobs.exceptions import Invalid, Refusal
from jobs.specs.values import unstorable

DEEPEST_NESTING = 40


def read_json(body: bytes) -> Any:
    data = parse_json(body)
    if rb"\u0000" in body and (problem := next(unstorable(data), None)):
        raise Invalid([problem])
    return data


def parse_json(body: bytes) -> Any:
    """For a caller that stores only parts of it, and checks those."""
    try:
        data = from_json(body.removeprefix(BOM_UTF8), allow_inf_nan=False)
    except ValueError as error:
        raise Refusal(f"the body can't be read as JSON: {error}") from None
    if _depth(data) > DEEPEST_NESTING:
        raise Refusal(f"the body is nested more than {DEEPEST_NESTING} deep")
    return data


def _depth(data: object) -> int:
    depth, level = 0, [data]
    while containers := [value for value in level if isinstance(value, dict | list)]:
        depth += 1
        level = [item for c in containers for item in (c.values() if isinstance(c, dict) else c)]
    return depth
