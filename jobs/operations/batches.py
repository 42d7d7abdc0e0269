"""Batches in which one that is refused fails alone, in few statements while none is."""

from collections.abc import Callable
from typing import TypeVar

from django.db import DataError

from jobs.exceptions import Invalid, Problem, Refusal
from jobs.operations.access import Actor
from jobs.operations.tasks import schedule_tasks
from jobs.specs.task import TaskSpec

Item = TypeVar("Item")
Refusals = dict[int, Exception]


def in_halves(step: Callable[[dict[int, Item]], Refusals], items: dict[int, Item]) -> Refusals:
    """All at once. If that is refused, each half in turn, until the bad ones are alone."""
    try:
        return step(items) if items else {}
    except (Refusal, DataError) as refusal:
        pairs, half = list(items.items()), len(items) // 2
        if not half:
            return dict.fromkeys(items, refusal)
    return in_halves(step, dict(pairs[:half])) | in_halves(step, dict(pairs[half:]))


def schedule_each(actor: Actor, tasks: dict[int, TaskSpec]) -> Refusals:
    def schedule(some: dict[int, TaskSpec]) -> Refusals:
        try:
            schedule_tasks(actor, list(some.values()))
        except Invalid as invalid:  # A place starts with a position, which no sender saw.
            raise Invalid(Problem(place[1:], text) for place, text in invalid.problems) from None
        return {}

    return in_halves(schedule, tasks)
