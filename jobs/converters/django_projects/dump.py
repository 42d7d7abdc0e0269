"""The JSON that `manage.py dumpdata` prints, and the jobs that its rows become."""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ValidationError

from jobs.converters.conversion import Conversion, Written, literal
from jobs.exceptions import Invalid, Problem, Refusal
from jobs.schedules import parse_instant


class Record(BaseModel):
    model: str
    pk: Any = None
    fields: dict[str, Any]


class Dump:
    def __init__(self, source: bytes | str, conversion: Conversion, what: str) -> None:
        """`what` is the argument of `dumpdata` that gives the schedules."""
        if not conversion.options.app:
            raise Invalid([Problem(("app",), "is required: the app that has this project's code")])
        self._conversion, self._tables = conversion, defaultdict[str, list[Record]](list)
        wanted = f"Give the JSON that `manage.py dumpdata {what}` prints, and nothing else."
        try:
            items = json.loads(source.encode() if isinstance(source, str) else source)
            records = map(Record.model_validate, items if isinstance(items, list) else [None])
            for record in records:
                self._tables[record.model.lower()].append(record)
        except ValidationError:
            raise Refusal(f"This is not a list of Django's rows. {wanted}") from None
        except (ValueError, RecursionError) as error:
            raise Refusal(f"This can't be read as JSON: {error}. {wanted}") from None
        if not any(model.startswith(what) for model in self._tables):
            raise Refusal(f"This has no rows of {what}. {wanted}")

    def rows(self, model: str) -> list[Record]:
        """By id, so that namesakes get the same suffixes each time."""
        return sorted(self._tables[model], key=lambda row: str(row.pk).zfill(20))

    def time(self, text: str | None) -> datetime | None:
        """Without USE_TZ, times have no offset and are in the project's zone."""
        return parse_instant(text, self._conversion.options.timezone) if text else None

    def call(self, function: str, args: Sequence[Any], kwargs: Written) -> Written:
        app = self._conversion.options.app
        return {"app": app, "function": function, "args": _text(args), "kwargs": _text(kwargs)}


def _text(value: Any) -> Any:
    """As JSON in which nothing is a placeholder."""
    if isinstance(value, str):
        return literal(value)
    if isinstance(value, list | tuple):
        return [_text(item) for item in value]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _text(item) for key, item in value.items()}
    if value is None or isinstance(value, int | float):
        return value
    kind = "dict whose keys are not all text" if isinstance(value, dict) else type(value).__name__
    raise ValueError(f"its arguments hold what JSON can't: {kind}")
