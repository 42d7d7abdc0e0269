"""What an unquoted word means. YAML's own guesses (`no`, `010`, `1:30`) are never made.

A word stays text, and the field that gets it reads it as a number, a flag or a time. Only the
fields that take any JSON have no type to go by, and those are settled here.
"""

import json
import math
import re
from typing import Any

LITERAL = re.compile(
    r"(true|True|TRUE|false|False|FALSE|-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]+)?)\Z"
)
NULLS = frozenset({"", "~", "null"})
FREE_FORM = (
    ("http", "json"),
    ("http", "expect", "json"),
    ("remote_method", "expect", "json"),
    ("python", "args"),
    ("python", "kwargs"),
)


class Literal(str):
    """An unquoted word that is spelt like a number, true or false."""


def with_json_values(job: dict[str, Any]) -> dict[str, Any]:
    """A copy, because an alias or a default shares its value with other jobs."""
    job = _with_action_values(_with_params(job))
    if isinstance(steps := job.get("steps"), list):
        job["steps"] = [_with_action_values(s) if isinstance(s, dict) else s for s in steps]
    if isinstance(triggers := job.get("triggers"), list):
        job["triggers"] = [_with_params(t) if isinstance(t, dict) else t for t in triggers]
    return job


def _with_json_at(owner: Any, key: str, *rest: str) -> Any:
    if not (isinstance(owner, dict) and key in owner):
        return owner
    return owner | {key: _with_json_at(owner[key], *rest) if rest else json_value(owner[key])}


def _with_action_values(owner: dict[str, Any]) -> dict[str, Any]:
    owner = dict(owner)
    for path in FREE_FORM:
        owner = _with_json_at(owner, *path)
    if "for_each" in owner:
        owner["for_each"] = json_value(owner["for_each"], keep_spelling=True)
    return owner


def _with_params(owner: dict[str, Any]) -> dict[str, Any]:
    if "params" not in owner:
        return dict(owner)
    return owner | {"params": json_value(owner["params"], keep_spelling=True)}


def json_value(value: Any, keep_spelling: bool = False) -> Any:
    """A param reaches its job as text, so there 1.10 must not turn into 1.1."""
    if isinstance(value, dict):
        return {key: json_value(item, keep_spelling) for key, item in value.items()}
    if isinstance(value, list):
        return [json_value(item, keep_spelling) for item in value]
    if not isinstance(value, Literal):
        return value
    meant = json.loads(value.lower())
    respelt = keep_spelling and json.dumps(meant) != value
    return str(value) if respelt or not math.isfinite(meant) else meant
