"""How each type of value is written in a form. `read` raises ValueError with the cause."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar

from pydantic_core import from_json

from jobs.actions.placeholders import OPENING
from jobs.exceptions import Invalid
from jobs.jobfile.source import Source
from jobs.jobfile.values import LITERAL, NULLS, json_value
from jobs.schedules.instants import zone_named


def _json(text: str) -> Any:
    return from_json(text, allow_inf_nan=False)


def _as_in_a_job_file(text: str, keep_spelling: bool) -> Any:
    return json_value(Source(f"value: {text}".encode(), "").data["value"], keep_spelling)


def _escaped(text: str) -> str:
    """YAML refuses some characters that JSON leaves as they are."""
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)


class Notation:
    """Text as it is. The models turn it into numbers, durations and the rest."""

    widget: ClassVar[str] = "line"
    hint: ClassVar[str] = ""

    def show(self, value: Any) -> str:
        return str(value)

    def read(self, text: str) -> Any:
        return text.strip()


class Text(Notation):
    widget = "text"

    def read(self, text: str) -> Any:
        return text


class Choice(Notation):
    widget = "choice"


class Switch(Notation):
    widget = "switch"

    def show(self, value: Any) -> str:
        return "on" if value else ""

    def read(self, text: str) -> Any:
        return bool(text)


class YesOrNo(Choice):
    """A switch that can also be left out."""

    def show(self, value: Any) -> str:
        return "yes" if value else "no"


class Items(Notation):
    hint = "Separate them with commas."
    each = "[^,]+"  # The pattern of one, for static/tickwell/names.js.

    def show(self, value: Any) -> str:
        return ", ".join(map(str, value))

    def read(self, text: str) -> Any:
        return [item.strip() for item in re.split(r"[,\n]", text) if item.strip()]


class ItemsOrNone(Items):
    """A list for which empty is not the same as left out."""

    hint = "Separate them with commas. [] clears the job's."
    each = r"(?<=^|,)(?!\s*\[\]\s*$)[^,]+"

    def show(self, value: Any) -> str:
        return super().show(value) or "[]"

    def read(self, text: str) -> Any:
        return [] if text.strip() == "[]" else super().read(text)


class Choices(Items):
    widget, hint = "choices", ""


class Json(Text):
    def show(self, value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, indent=2)

    def read(self, text: str) -> Any:
        try:
            return _json(text) if text.strip() else None
        except ValueError as error:
            raise ValueError(f"is not JSON: {error}") from None


class Pairs(Text):
    """A mapping as `name: value` lines. A value is shown in quotes only if it has to be."""

    hint = "One to a line, as name: value."

    def show(self, value: Any) -> str:
        return "\n".join(f"{name}: {self._as_text(item)}" for name, item in value.items())

    def read(self, text: str) -> Any:
        pairs = {}
        for number, line in enumerate(text.split("\n"), 1):
            if not line.strip():
                continue
            if not (pair := re.fullmatch(r"([^:=]+)[:=](.*)", line.strip())):
                raise ValueError(f"line {number} is not name: value")
            if (name := pair[1].strip()) in pairs:
                raise ValueError(f"line {number} gives {name} again")
            pairs[name] = self._value(pair[2].strip())
        return pairs

    def _value(self, text: str) -> Any:
        raise NotImplementedError

    def _is_plain(self, value: Any) -> bool:
        return (
            isinstance(value, str) and value.isprintable() and self._value(value.strip()) == value
        )

    def _as_text(self, value: Any) -> str:
        return str(value) if self._is_plain(value) else json.dumps(value, ensure_ascii=False)


class TextPairs(Pairs):
    """Headers and the like. Quotes are kept, except round text that a line can't otherwise hold."""

    def _value(self, text: str) -> Any:
        with suppress(ValueError):
            if text.startswith('"') and not self._is_plain(quoted := _json(text)):
                return quoted
        return text


@dataclass
class ValuePairs(Pairs):
    """A value means what it does in a job file. What would be an error there is text."""

    keep_spelling: bool

    def _value(self, text: str) -> Any:
        if text and (text[0] in "\"'[{" or text in NULLS or LITERAL.match(text)):
            with suppress(Invalid):
                return _as_in_a_job_file(text, self.keep_spelling)
        return text

    def _as_text(self, value: Any) -> str:
        return _escaped(super()._as_text(value))


class ForEach(Text):
    """A list, with or without its brackets. The model reads a number, `nodes` or a placeholder."""

    def show(self, value: Any) -> str:
        if not isinstance(value, list):
            return str(value)
        if len(value) > 1 and all(_is_bare(item) for item in value):
            return ", ".join(map(str, value))
        return _escaped(json.dumps(value, ensure_ascii=False))

    def read(self, text: str) -> Any:
        text = text.strip()
        if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text):
            number, items = text.replace(",", ""), text.replace(",", ", ")
            raise ValueError(f"write {number} for that many items, or {items} for a list")
        lines = [line.strip().removesuffix(",") for line in text.split("\n") if line.strip()]
        if text.startswith("- "):
            text = f"\n{text}"
        elif not text.startswith("["):
            if text.startswith(OPENING) or not re.search("[,\n]", text):
                return text
            text = f"[{', '.join(lines)}]"
        try:
            return _as_in_a_job_file(text, keep_spelling=True)
        except Invalid:
            raise ValueError('is not a list such as a, b or ["a", {"id": 2}]') from None


def _is_bare(item: Any) -> bool:
    """Whether it reads back the same from a list with no quotes."""
    if not isinstance(item, str):
        return type(item) is int
    return bool(re.fullmatch(r"\w[\w./-]*", item)) and not (item in NULLS or LITERAL.match(item))


@dataclass
class Moment(Notation):
    """Wall time in a zone, with an offset only where the clocks show that time twice."""

    zone: str
    widget = "moment"

    def show(self, value: Any) -> str:
        wall = datetime.fromisoformat(value).astimezone(zone_named(self.zone))
        is_repeated = wall.utcoffset() != wall.replace(fold=1 - wall.fold).utcoffset()
        return (wall if is_repeated else wall.replace(tzinfo=None)).isoformat()
