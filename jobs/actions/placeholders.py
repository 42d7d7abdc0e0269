"""`${{ params.region }}`: a lookup and nothing more. The caller says how a value is quoted."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import JsonValue

from jobs.actions.attempt import Attempt, Failure
from jobs.exceptions import suggestion

OPENING = "${{"
PLACEHOLDER = re.compile(r"\$\{\{\s*(\w+)((?:\.\w[\w-]*)*)\s*\}\}")
RUN_FACTS = ("id", "key", "attempt", "job", "scheduled_for", "date")
LAST_SUCCESS = "last_success"
# Each with how it is written. All but `secrets` and `run` are untrusted.
SOURCES = {
    "params": "params.NAME",
    "secrets": "secrets.NAME",
    "run": "run.NAME",
    "steps": "steps.STEP.NAME",
    "item": "item",
    "last": "last.NAME",
    "after": "after.NAME",
}

_as_json = json.JSONEncoder(ensure_ascii=False).encode


class Reference(NamedTuple):
    source: str
    path: tuple[str, ...]

    def __str__(self) -> str:
        return ".".join((self.source, *self.path))

    @property
    def is_trusted(self) -> bool:
        return self.source in ("secrets", "run")


def as_text(value: JsonValue) -> str:
    return value if isinstance(value, str) else _as_json(value)


def _reference(found: re.Match[str]) -> Reference:
    return Reference(found[1], tuple(found[2].split(".")[1:]))


def references_in(template: str) -> list[Reference]:
    return [*map(_reference, PLACEHOLDER.finditer(template))]


def only_reference(template: str) -> Reference | None:
    """If the text is one placeholder and nothing else."""
    found = PLACEHOLDER.fullmatch(template)
    return _reference(found) if found else None


def names_in(template: str, source: str) -> list[str]:
    return [path[0] for found, path in references_in(template) if found == source and path]


def with_steps_renamed(value: Any, names: Mapping[str, str]) -> Any:
    """In the placeholders of every text within it."""

    def renamed(found: re.Match[str]) -> str:
        source, path = _reference(found)
        if source != "steps" or not path or path[0] not in names:
            return found[0]
        return found[0].replace(f"steps.{path[0]}", f"steps.{names[path[0]]}", 1)

    if isinstance(value, dict):
        return {key: with_steps_renamed(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [with_steps_renamed(item, names) for item in value]
    return PLACEHOLDER.sub(renamed, value) if isinstance(value, str) else value


def mistakes_in(template: str) -> Iterator[str]:
    if OPENING in PLACEHOLDER.sub("", template):
        yield "a placeholder is written ${{ params.name }}, with nothing to evaluate"
    facts = (*RUN_FACTS, LAST_SUCCESS)
    for reference in references_in(template):
        source, path = reference
        if source == "vars":
            yield "a variable is filled in only as a job file is read: give its value here"
        elif not (form := SOURCES.get(source)):
            yield f"a placeholder takes {', '.join(SOURCES)}, not {source!r}"
        elif len(path) < form.count(".") or (reference.is_trusted and len(path) > 1):
            yield f"this placeholder is written ${{{{ {form} }}}}"
        elif source == "run" and path[0] not in facts:
            yield f"a run has no {path[0]!r}{suggestion(path[0], facts)}"


def fill(template: str, attempt: Attempt, quote: Callable[[str], str] = str) -> str:
    if OPENING not in template:
        return template
    return PLACEHOLDER.sub(
        lambda found: quote(as_text(_value(_reference(found), attempt))), template
    )


def fill_json(value: JsonValue, attempt: Attempt) -> JsonValue:
    """A text that is only a placeholder becomes the value itself, with its type."""
    if isinstance(value, dict):
        return {key: fill_json(item, attempt) for key, item in value.items()}
    if isinstance(value, list):
        return [fill_json(item, attempt) for item in value]
    if not isinstance(value, str) or OPENING not in value:
        return value
    return _value(only, attempt) if (only := only_reference(value)) else fill(value, attempt)


def _value(reference: Reference, attempt: Attempt) -> JsonValue:
    source, path = reference
    if source == "secrets":
        return attempt.secrets[path[0]]
    if source == "run" and path[0] != LAST_SUCCESS:
        fact: JsonValue = getattr(attempt, path[0])
        return fact
    return look_up(reference, attempt.inputs, attempt.params)


def look_up(
    reference: Reference, inputs: Mapping[str, Any], params: Mapping[str, JsonValue]
) -> JsonValue:
    """`inputs` has what the run was handed, by source. A param stands in where it has none."""
    source, path = reference
    if source == "run":
        before: JsonValue = inputs.get("run", {}).get(LAST_SUCCESS, params.get(LAST_SUCCESS, ""))
        return before
    if source in ("steps", "item"):
        values = inputs.get(source)
    elif source == "last":
        values = {**params, **inputs.get(source, {})}
    else:
        values = inputs.get(source, params)
    try:
        return value_at(values, path)
    except LookupError:
        raise Failure(_missing(reference, inputs)) from None


def value_at(value: Any, path: Sequence[str]) -> JsonValue:
    """Raises LookupError. A part that is a number picks from a list, counting from 0."""
    for part in path:
        if isinstance(value, list) and part.isdecimal():
            value = value[int(part[:18])]
        elif isinstance(value, Mapping):
            value = value[part]
        else:
            raise LookupError(part)
    found: JsonValue = value
    return found


def _missing(reference: Reference, inputs: Mapping[str, Any]) -> str:
    match reference:
        case ("steps", (step, *path)):
            return f"the step {step} gave no output {'.'.join(path)}"
        case ("after", path) if "after" in inputs:
            return f"the run that it follows gave no output {'.'.join(path)}"
        case ("item", path):
            return f"its item has no {'.'.join(path)}"
        case ("last", path):
            return f"no run has given {'.'.join(path)} yet, and no param has that name"
    return f"no value was given for {reference}"
