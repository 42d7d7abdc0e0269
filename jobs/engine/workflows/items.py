"""The items of a step with `for_each`: finding them, naming their slots, and keeping the list."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple
from uuid import UUID

from pydantic import JsonValue
from pydantic_core import from_json

from jobs.actions.attempt import Failure
from jobs.actions.base import app_of
from jobs.engine.slots import slot_of
from jobs.models import Workflow
from jobs.models.values import Values
from jobs.models.workflow import eligible_nodes_wanted
from jobs.specs.steps import items_in


class Items(NamedTuple):
    source: (
        Values  # Has the list under "items", and the positions to run in their order as "turns".
    )
    slots: list[str]

    @property
    def values(self) -> list[JsonValue]:
        found: list[JsonValue] = self.source.values["items"]
        return found

    @property
    def turns(self) -> Sequence[int]:
        """Those that an earlier attempt has done come first."""
        return self.source.values.get("turns") or range(len(self.slots))


class Parent(NamedTuple):
    """What a child's slot derives from."""

    slot: UUID

    def slot_for(self, step: str, *more: object) -> str:
        """It starts as the parent's does, so that they share index pages."""
        return self.slot.hex[:12] + slot_of(self.slot.hex, step, *more)[12:]

    def items(self, step: str, source: Values) -> Items:
        """A slot goes by the item and not its place, since a retry may find another list."""
        seen, slots = Counter[str](), []
        for item in source.values["items"]:
            seen[text := json.dumps(item, sort_keys=True)] += 1
            slots.append(self.slot_for(step, text, seen[text]))
        return Items(source, slots)


def items_from(name: object, value: JsonValue) -> list[JsonValue]:
    """A command's outputs are text, so that may be a list or a number in JSON."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = from_json(value, allow_inf_nan=False)
    try:
        return items_in(value)
    except ValueError as error:
        raise Failure(f"{name}, for for_each, {error}") from None


def eligible_nodes(nodes: list[str], labels: list[str], lane: str) -> list[JsonValue]:
    answers = eligible_nodes_wanted.send(None, nodes=nodes, labels=labels, app=app_of(lane))
    names: list[JsonValue] = [name for _, answer in answers for name in answer or ()]
    if not names:
        raise Failure("no live node is eligible")
    return names


def digest_of(text: str) -> str:
    return blake2b(text.encode(), digest_size=12).hexdigest()


@lru_cache(maxsize=32)
def stored_items(run_id: int, parent: Parent, step: str, _digest: str) -> Items:
    """Cached, or each item that ends would read the whole list."""
    rows = Workflow.objects.filter(pk=run_id)
    return parent.items(step, Values.unpacked(rows.values_list("items", flat=True).get()[step]))
