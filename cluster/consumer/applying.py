"""Carries out a batch of instructions in few statements, with the effect of one after another.

Instructions come by their message's delivery tag, and refusals are given by the same tag.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from django.db import DataError, transaction

from cluster.consumer.formats import Instruction
from jobs.exceptions import Refusal
from jobs.models import Role
from jobs.operations.access import EVERY_GROUP, Actor
from jobs.operations.batches import Refusals, in_halves, schedule_each
from jobs.operations.results import report_result, run_with_key
from jobs.operations.tasks import cancel_tasks, move_task
from jobs.queries.apps import group_of
from jobs.queries.connections import MESSAGES
from jobs.specs.task import KeyedMove, KeyedReport, TaskKey, TaskSpec

SENDER = Actor("a message", MESSAGES, ((Role.EDITOR, EVERY_GROUP),))

Item = TypeVar("Item")


def apply(instructions: Mapping[int, Instruction | Refusal]) -> Refusals:
    """Gives why each of those that changed nothing was refused."""
    refusals: Refusals = {}
    for part in _reorderable_parts(instructions):
        refusals |= {tag: one for tag, one in part.items() if isinstance(one, Refusal)}
        refusals |= _each(_report, _those_of(KeyedReport, part))
        refusals |= _each(_move, _those_of(KeyedMove, part))
        refusals |= schedule_each(SENDER, _those_of(TaskSpec, part))
        refusals |= in_halves(_unschedule, _those_of(TaskKey, part))
    return refusals


def _reorderable_parts(
    instructions: Mapping[int, Instruction | Refusal],
) -> Iterator[dict[int, Instruction | Refusal]]:
    """In each, all the schedules may go before all the unschedules.

    That holds until a key that has been unscheduled is named again. Moves go before both, so each
    begins a part.
    """
    part: dict[int, Instruction | Refusal] = {}
    unscheduled: set[str] = set()
    for tag, one in instructions.items():
        is_named_again = isinstance(one, TaskSpec | TaskKey) and one.key in unscheduled
        if is_named_again or isinstance(one, KeyedMove):
            yield part
            part, unscheduled = {}, set()
        if isinstance(one, TaskKey):
            unscheduled.add(one.key)
        part[tag] = one
    yield part


def _those_of(kind: type[Item], part: Mapping[int, object]) -> dict[int, Item]:
    return {tag: one for tag, one in part.items() if isinstance(one, kind)}


def _unschedule(keys: dict[int, TaskKey]) -> Refusals:
    tags = {(group_of(SENDER, key.group, key.app), key.key): tag for tag, key in keys.items()}
    return {tags[key]: why for key, why in cancel_tasks(SENDER, list(tags)).items()}


def _each(step: Callable[[Item], object], items: dict[int, Item]) -> Refusals:
    """One at a time, so that a refusal undoes no other."""
    refusals: Refusals = {}
    for tag, item in items.items():
        try:
            with transaction.atomic():
                step(item)
        except (Refusal, DataError) as refusal:
            refusals[tag] = refusal
    return refusals


def _move(move: KeyedMove) -> None:
    move_task(SENDER, group_of(SENDER, move.group, move.app), move.move, move)


def _report(report: KeyedReport) -> None:
    run = run_with_key(SENDER, report.run)
    report_result(SENDER, run, report.success, report.message or "", report.attempt, report.outputs)
