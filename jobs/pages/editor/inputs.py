"""A form's inputs for a pydantic model, derived from its JSON Schema."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from typing import Any

from django.http import QueryDict
from django.utils.html import format_html
from django.utils.text import capfirst
from pydantic import BaseModel

from jobs.exceptions import Place
from jobs.pages.editor import layout, notations
from jobs.schedules import spell_duration
from jobs.specs.labels import label_of, with_labels

Schema = dict[str, Any]
Written = dict[str, Any]  # A definition or a part of one, as a job file would have it.


@cache
def schemas_of(model: type[BaseModel]) -> dict[str, Schema]:
    """Each field's JSON Schema. Nested models are left out, as they get inputs of their own.

    A small one, marked `x-inline`, gives its fields instead, as `outer.inner`.
    """
    whole = model.model_json_schema()

    def resolved(schema: Schema) -> Schema:
        options = [option for option in schema.get("anyOf", [schema]) if option != {"type": "null"}]
        named = whole.get("$defs", {}).get(options[0].get("$ref", "").rpartition("/")[2], {})
        return {**named, **options[0], **schema}

    schemas = {}
    for key, given in whole["properties"].items():
        schemas[key] = schema = resolved(given)
        if isinstance(default := getattr(model.model_fields.get(key), "default", None), timedelta):
            schema["default"] = spell_duration(default)  # The schema has it as PT10S.
        inner = schema["properties"] if schema.get("x-inline") else {}
        schemas |= {f"{key}.{name}": resolved(each) for name, each in inner.items()}
    return {
        key: schema | {"required": key in whole.get("required", ())}
        for key, schema in schemas.items()
        if "properties" not in schema | resolved(schema.get("items", {}))
        and "anyOf" not in schema.get("items", {})
    }


def _inherited_notation(schema: Schema) -> notations.Notation:
    """It tells "no" and an empty list from a setting that is left out."""
    by_type = {"boolean": notations.YesOrNo, "array": notations.ItemsOrNone}
    return by_type.get(schema.get("type", ""), notations.Notation)()


def _notation(key: str, schema: Schema, zone: str) -> notations.Notation:
    match schema:
        case {"enum": _}:
            return notations.Choice()
        case {"type": "boolean"}:
            return notations.Switch()
        case {"format": "date-time"}:
            return notations.Moment(zone)
        case {"type": "string" | "integer" | "number"}:
            return notations.Text() if key in layout.LONG_TEXT else notations.Notation()
        case {"type": "array", "items": {"enum": _}}:
            return notations.Choices()
        case {"type": "array", "items": {"type": "string" | "integer" | ["integer", "string"]}}:
            return notations.Items()
        case {"type": "object"}:
            values = schema.get("additionalProperties")
            if values == {"type": "string"}:
                return notations.TextPairs()
            return notations.ValuePairs(keep_spelling=key == "params")
    return notations.ForEach() if key == "for_each" else notations.Json()


@dataclass
class Input:
    key: str
    name: str
    schema: Schema
    notation: notations.Notation
    stored: Any
    text: str = ""
    is_hidden: bool = False
    is_inherited: bool = False  # Left empty, it is as the job has it.
    kinds: str = ""  # The kinds of action or trigger that have it, if not all do.
    zone: str = ""  # The one that a time is typed in.
    errors: list[str] = field(default_factory=list)

    @property
    def shown(self) -> str:
        """The stored value as a browser sends it back."""
        if self.stored is None:
            return ""
        try:
            text = self.notation.show(self.stored)
        except (AttributeError, TypeError, ValueError):  # Its definition has come to be repaired.
            text = str(self.stored)
        return re.sub(r"\r\n?", "\n", text)

    def value(self) -> Any:
        """None if it was left empty. What was not touched stays exactly as it is stored."""
        # A time's text means another instant once the zone beside it is changed.
        if self.text == self.shown and not isinstance(self.notation, notations.Moment):
            return self.stored
        try:
            if "\0" in self.text:
                raise ValueError("holds a NUL character")
            return self.notation.read(self.text) if self.text.strip() else None
        except ValueError as error:
            self.errors.append(str(error))
            return None

    @property
    def widget(self) -> str:
        if self.is_hidden:
            return "hidden"
        if self.notation.widget == "moment":
            # The browser's picker can hold neither an offset nor a fraction of a second.
            fits = re.fullmatch(r"([\d-]+T[\d:]+)?", self.text) and not self.errors
            return "moment" if fits else "line"
        return "text" if "\n" in self.text else self.notation.widget

    @property
    def attributes(self) -> str:
        markup = 'id="{0}" name="{0}" aria-describedby="{0}-notes" aria-invalid="{1}"'
        return format_html(markup, self.name, "true" if self.errors else "false")

    @property
    def label(self) -> str:
        return label_of(self.key)

    @property
    def help(self) -> str:
        return f"{self.schema.get('description', '')} {self.notation.hint}".strip()

    @property
    def placeholder(self) -> str:
        if self.is_inherited:
            return layout.AS_THE_JOB
        default = self.schema.get("default")
        return layout.EXAMPLES.get(self.key) or (self.notation.show(default) if default else "")

    @property
    def suggestions(self) -> str:
        return layout.SUGGESTIONS.get(self.key, "")

    @property
    def options(self) -> list[tuple[str, str, bool]]:
        default, chosen = self.schema.get("default"), re.split(r", ?", self.text)
        if isinstance(self.notation, notations.YesOrNo):
            answers = {"": layout.AS_THE_JOB, "yes": "Yes", "no": "No"}
            return [(v, words, v == self.text) for v, words in answers.items()]
        if "items" in self.schema:
            return [(v, v.capitalize(), v in chosen) for v in self.schema["items"]["enum"]]
        values = ([] if default else [""]) + self.schema["enum"]
        words = [layout.CHOICES.get((self.key, v)) or capfirst(v) or "Automatic" for v in values]
        return [(v, w, v == (self.text or default)) for v, w in zip(values, words, strict=True)]

    @property
    def is_set_or_invalid(self) -> bool:
        """A collapsible section starts open if it holds such an input."""
        is_set = self.text not in ("", str(self.schema.get("default")))
        return bool(self.errors) or (is_set and not self.is_hidden)


class Inputs(dict[str, Input]):
    """The inputs for one level of a definition, such as a job or a trigger, by key."""

    def __init__(
        self,
        models: Iterable[type[BaseModel]],
        prefix: str,
        stored: Mapping[str, Any],
        posted: QueryDict | None,
        inherited: Container[str] = (),
    ) -> None:
        stored = stored if isinstance(stored, Mapping) else {}  # As in a definition with a fault.
        zone = stored.get("timezone") or "UTC"
        for model in models:
            for key, schema in schemas_of(model).items():
                is_inherited = key in inherited
                notation = (
                    _inherited_notation(schema) if is_inherited else _notation(key, schema, zone)
                )
                outer, _, name = key.rpartition(".")
                within = stored.get(outer) if outer else stored
                value = within.get(name) if isinstance(within, Mapping) else None
                self[key] = new = Input(key, prefix + key, schema, notation, value)
                new.is_inherited = is_inherited
                typed = new.shown if posted is None else ", ".join(posted.getlist(new.name))
                new.text = typed.replace("\r\n", "\n")

    def fill(self, typed: Mapping[str, str]) -> None:
        for each in self.values():
            each.text = typed.get(each.name, each.text)

    def say_zone(self, zone: str) -> None:
        for each in self.values():
            each.zone = zone if isinstance(each.notation, notations.Moment) else ""

    def read(self, model: type[BaseModel], but: Container[str] = ()) -> Written:
        written: Written = {}
        for key in schemas_of(model):
            if key not in but and (value := self[key].value()) is not None:
                outer, _, name = key.rpartition(".")
                (written.setdefault(outer, {}) if outer else written)[name] = value
        return written

    def add_error(self, place: Place, message: str) -> bool:
        """Puts an error beside its input. Returns False if there is no visible input for it."""
        if (inline := ".".join(map(str, place[:2]))) in self:
            place = (inline, *place[2:])
        if not place or not (target := self.get(str(place[0]))) or target.is_hidden:
            return False
        inside = [part for part in place[1:] if isinstance(part, str)]
        if not (target.errors and message == "is required"):
            message = with_labels(message, {key: each.label for key, each in self.items()})
            target.errors.append(f"{inside[0]}: {message}" if inside else message)
        return True

    def only(self, keys: Iterable[str]) -> list[Input]:
        return [self[key] for key in keys if key in self]

    def others(self, *placed: Iterable[str]) -> "Collapsible":
        """The inputs whose keys are in none of these lists."""
        named = {key for keys in placed for key in keys}
        return Collapsible(each for key, each in self.items() if key not in named)

    def problems(self) -> Iterator[str]:
        return (f"{each.label}: {error}" for each in self.values() for error in each.errors)


class Collapsible(list[Input]):
    """The less usual inputs, which are shown in a section that can be opened and closed."""

    @property
    def summary(self) -> str:
        return "More: " + " · ".join(each.label for each in self)

    @property
    def is_open(self) -> bool:
        return any(each.is_set_or_invalid for each in self)
