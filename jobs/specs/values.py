"""The values that people hand to a job: any JSON that PostgreSQL can keep."""

import math
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, TypeVar

from pydantic import AfterValidator, JsonValue

from jobs.exceptions import Place, Problem
from jobs.specs.strict import refuse

Checked = TypeVar("Checked")

CONTAINERS = (dict, list)
WITH_AN_EXPONENT = 1e16  # PostgreSQL writes such a float in full, and so as a whole number.
LONGEST_SECRET = 32_768
NAME_RULE = "a name has letters, digits and _, and does not start with a digit"
HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


def strings_in(value: object, *place: str | int) -> Iterator[tuple[Place, str]]:
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, CONTAINERS):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, str):
                yield (*place, key), item
            elif item:
                yield from strings_in(item, *place, key)


def unstorable(value: object, *place: str | int) -> Iterator[Problem]:
    if isinstance(value, CONTAINERS):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            # A shortcut for printable text: a call for each would be most of a task's cost.
            if not (isinstance(key, str) and key.isprintable()):
                yield from unstorable(key, *place)
            if not (isinstance(item, str) and item.isprintable()):
                yield from unstorable(item, *place, key)
    elif isinstance(value, str) and "\0" in value:
        yield Problem(place, "holds a NUL character")
    elif isinstance(value, str) and not value.isascii() and HALF_A_CHARACTER.search(value):
        yield Problem(place, "holds half of a surrogate pair")
    elif isinstance(value, float) and not math.isfinite(value):
        yield Problem(place, "is not a finite number")


def as_jsonb_keeps(value: JsonValue) -> JsonValue:
    """The nearest value that is the same when it is read back, but for the order of its keys."""
    if isinstance(value, dict):
        return {key.replace("\0", "\ufffd"): as_jsonb_keeps(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(as_jsonb_keeps, value)]
    if isinstance(value, float) and WITH_AN_EXPONENT <= abs(value) < math.inf:
        return int(Decimal(repr(value)))
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value


def _storable(value: Checked) -> Checked:
    for problem in unstorable(value):
        refuse(problem)
    return value


def is_variable_name(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def _has_variable_names(values: dict[str, Checked]) -> dict[str, Checked]:
    for name in values:
        if not is_variable_name(name):
            refuse(Problem((name,), NAME_RULE))
    return values


Json = Annotated[JsonValue, AfterValidator(_storable)]
# Params are named like environment variables, because a command gets them as such.
Params = Annotated[dict[str, Json], AfterValidator(_has_variable_names)]
Environment = Annotated[dict[str, str], AfterValidator(_has_variable_names)]
