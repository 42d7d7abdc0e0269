"""A node's parent forks again when a child dies, and by then it has threads.

A lock that one of them holds at that moment stays locked for ever in the child.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import cached_property

from django.apps import apps

from jobs.specs.strict import Strict


def retire_shared_locks() -> None:
    """Call it before the first thread starts."""
    specs = set(_descendants(Strict))
    for spec in specs:
        spec.model_rebuild()  # pydantic builds each at its first use, under one lock for all.
    for model in (*specs, *apps.get_models()):
        for attribute in vars(model).values():
            if isinstance(attribute, cached_property):
                vars(attribute)["lock"] = nullcontext()  # Only Python 3.11 has one.


def _descendants(parent: type[Strict]) -> Iterator[type[Strict]]:
    for child in parent.__subclasses__():
        yield child
        yield from _descendants(child)
