"""Carries out a batch of instructions in few statements, with the effect of one after another.

Instructions come by their message's delivery tag, and refusals are given by the same tag.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from django.db import DataError, transaction

from cluster.consumer.formats import Instruction
from jobs.exceptions import Invalid, Problem, Refusal
from jobs.models import Role
from jobs.operations.access import EVERY_GROUP, Actor
from jobs.operations.results import report_result, run_with_key
from jobs.operations.tasks import cancel_tasks, schedule_tasks
from jobs.queries.connections import MESSAGES
from jobs.specs.task import KeyedReport, TaskKey, TaskSpec

SENDER = Actor("a message", MESSAGES, ((Role.EDITOR, EVERY_GROUP),))

Item = TypeVar("Item")
Refusals = dict[int, Exception]
GroupAndKey = tuple[str, str]


def apply(instructions: Mapping[int, Instruction | Refusal]) -> Refusals:
    """Gives why each of those that changed nothing was refused."""
    refusals: Refusals = {}
    for part in _reorderable_parts(instructions):
        refusals |= {tag: one for tag, one in part.items() if isinstance(one, Refusal)}
        refusals |= _report(_those_of(KeyedReport, part))
        refusals |= _in_halves(_schedule, _those_of(TaskSpec, part))
        refusals |= _in_halves(_unschedule, _those_of(TaskKey, part))
    return refusals


def _reorderable_parts(
    instructions: Mapping[int, Instruction | Refusal],
) -> Iterator[dict[int, Instruction | Refusal]]:
    """In each, all the schedules may go before all the unschedules.

    That holds until a key that has been unscheduled is named again.
    """
    part: dict[int, Instruction | Refusal] = {}
    unscheduled: set[GroupAndKey] = set()
    for tag, one in instructions.items():
        if isinstance(one, TaskSpec | TaskKey) and _key_of(one) in unscheduled:
            yield part
            part, unscheduled = {}, set()
        if isinstance(one, TaskKey):
            unscheduled.add(_key_of(one))
        part[tag] = one
    yield part


def _key_of(instruction: TaskSpec | TaskKey) -> GroupAndKey:
    return instruction.its_group, instruction.key or ""


def _those_of(kind: type[Item], part: Mapping[int, object]) -> dict[int, Item]:
    return {tag: one for tag, one in part.items() if isinstance(one, kind)}


def _in_halves(step: Callable[[dict[int, Item]], Refusals], items: dict[int, Item]) -> Refusals:
    """All at once. If that is refused, each half in turn, until the bad ones are alone."""
    try:
        return step(items) if items else {}
    except (Refusal, DataError) as refusal:
        pairs, half = list(items.items()), len(items) // 2
        if not half:
            return dict.fromkeys(items, refusal)
    return _in_halves(step, dict(pairs[:half])) | _in_halves(step, dict(pairs[half:]))


def _schedule(tasks: dict[int, TaskSpec]) -> Refusals:
    try:
        schedule_tasks(SENDER, list(tasks.values()))
    except Invalid as invalid:  # A place starts with the position in the list, which no sender saw.
        raise Invalid(Problem(place[1:], text) for place, text in invalid.problems) from None
    return {}


def _unschedule(keys: dict[int, TaskKey]) -> Refusals:
    tags = {_key_of(key): tag for tag, key in keys.items()}
    return {tags[key]: why for key, why in cancel_tasks(SENDER, list(tags)).items()}


def _report(reports: dict[int, KeyedReport]) -> Refusals:
    refusals: Refusals = {}
    for tag, report in reports.items():
        try:
            with transaction.atomic():
                run = run_with_key(SENDER, report.run)
                report_result(
                    SENDER,
                    run,
                    report.success,
                    report.message or "",
                    report.attempt,
                    report.outputs,
                )
        except (Refusal, DataError) as refusal:
            refusals[tag] = refusal
    return refusals
