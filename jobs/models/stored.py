"""Definitions as the database holds them. A later version may have written one, or a person's SQL.

Reading `spec` of such a row raises `Unreadable`. Whatever handles many rows asks for `fault` first,
or catches that, so that the row harms only itself.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import ValidationError

from jobs.actions.placeholders import names_in
from jobs.exceptions import Invalid, Unreadable
from jobs.specs.values import strings_in

Spec = TypeVar("Spec")


def read_stored(parse: Callable[[Any], Spec], definition: object, subject: object) -> Spec:
    try:
        return parse(definition)
    except ValidationError as error:
        cause = "; ".join(map(str, Invalid.of(error).problems))
        raise Unreadable(f"this version can't read {subject}: {cause}") from None


def fault_in(read: Callable[[], object]) -> str:
    try:
        read()
    except Unreadable as error:
        return str(error)
    return ""


def secrets_named_in(definition: object) -> frozenset[str]:
    """Without its spec, any text in a definition may be one that a secret is filled into."""
    texts = (text for _, text in strings_in(definition))
    return frozenset(name for text in texts for name in names_in(text, "secrets"))


class HasSpec:
    spec: Any

    @property
    def fault(self) -> str:
        """Why its definition can't be read, if it can't."""
        return fault_in(lambda: self.spec)
