"""Plain words for what is wrong with a definition. pydantic's are for programmers of Python."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

MAPPING = "must be a mapping of keys to values"
LIST = "must be a list"
WHOLE_NUMBER = "must be a whole number"
MOMENT = "must be a date and time, such as 2027-03-01T09:00:00Z"

# By the error's type or else by its first word, so that `int` stands for `int_type` and the like.
# The names in braces come from the error's context.
WORDS = {
    "missing": "is required",
    "extra_forbidden": "unknown key",
    "int": WHOLE_NUMBER,
    "int_parsing": f"{WHOLE_NUMBER}, written in digits only",
    "int_parsing_size": "is too large",
    "float": "must be a number",
    "finite_number": "is not a finite number",
    "greater_than": "must be more than {gt}",
    "greater_than_equal": "must be at least {ge}",
    "less_than": "must be less than {lt}",
    "less_than_equal": "must be at most {le}",
    "bool": "must be true or false",
    "string": "must be text",
    "string_too_long": "is longer than {max_length} characters",
    "string_too_short": "is shorter than {min_length} characters",
    "string_pattern_mismatch": "has a character that is not allowed here",
    "string_unicode": "is not valid Unicode",
    "too_long": "has more than {max_length} entries",
    "too_short": "has fewer than {min_length} entries",
    "literal_error": "must be {expected}",
    "enum": "must be {expected}",
    "dict": MAPPING,
    "model": MAPPING,
    "list": LIST,
    "tuple": LIST,
    "set": LIST,
    "frozen_set_type": LIST,
    "date": "must be a date, such as 2027-12-24",
    "datetime": MOMENT,
    "timezone_aware": "needs an offset, as in 2027-03-01T09:00:00Z",
    "uuid": "must be a UUID",
    "json_invalid": "is not JSON: {error}",
    "recursion_loop": "is nested too deeply",
    # The project's own validators raise these, in words of their own.
    "value_error": "{error}",
    "refused": "{message}",
}


def in_plain_words(error: "ErrorDetails") -> str:
    kind, context = error["type"], error.get("ctx", {})
    if context.get("min_length") == 1:
        return "can't be empty"
    words = WORDS.get(kind) or WORDS.get(kind.partition("_")[0], "is not valid")
    return words.format_map(
        {name: f"{value:,}" if isinstance(value, int) else value for name, value in context.items()}
    )


def each_once(warnings_by_subject: Iterable[tuple[str, Iterable[str]]]) -> list[str]:
    """Each warning, with the first subject that it concerns."""
    told: dict[str, str] = {}
    for subject, warnings in warnings_by_subject:
        for warning in warnings:
            told.setdefault(warning, f"{subject}: {warning}")
    return list(told.values())
