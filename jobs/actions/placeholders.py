"""`${{ params.region }}`: a lookup and nothing more. The caller says how a value is quoted."""

import json
import re
from collections.abc import Callable, Iterator

from pydantic import JsonValue

from jobs.actions.attempt import Attempt, Failure
from jobs.exceptions import suggestion

OPENING = "${{"
PLACEHOLDER = re.compile(r"\$\{\{\s*(\w+)\.(\w+)\s*\}\}")
RUN_FACTS = ("id", "key", "attempt", "job", "scheduled_for")
SOURCES = ("params", "secrets", "run")

_as_json = json.JSONEncoder(ensure_ascii=False).encode


def as_text(value: JsonValue) -> str:
    return value if isinstance(value, str) else _as_json(value)


def names_in(template: str, source: str) -> list[str]:
    return [name for found, name in PLACEHOLDER.findall(template) if found == source]


def mistakes_in(template: str) -> Iterator[str]:
    if OPENING in PLACEHOLDER.sub("", template):
        yield "a placeholder is written ${{ params.name }}, with nothing to evaluate"
    for source, name in PLACEHOLDER.findall(template):
        if source not in SOURCES:
            yield f"a placeholder takes {', '.join(SOURCES)}, not {source!r}"
        elif source == "run" and name not in RUN_FACTS:
            yield f"a run has no {name!r}{suggestion(name, RUN_FACTS)}"


def fill(template: str, attempt: Attempt, quote: Callable[[str], str] = str) -> str:
    if OPENING not in template:
        return template
    return PLACEHOLDER.sub(lambda found: quote(_value(found[1], found[2], attempt)), template)


def fill_json(value: JsonValue, attempt: Attempt) -> JsonValue:
    if isinstance(value, dict):
        return {key: fill_json(item, attempt) for key, item in value.items()}
    if isinstance(value, list):
        return [fill_json(item, attempt) for item in value]
    return fill(value, attempt) if isinstance(value, str) else value


def _value(source: str, name: str, attempt: Attempt) -> str:
    if source == "run":
        return str(getattr(attempt, name))
    if source == "secrets":
        return attempt.secrets[name]
    if name not in attempt.params:
        raise Failure(f"no value was given for params.{name}")
    return as_text(attempt.params[name])
