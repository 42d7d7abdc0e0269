"""Doing what messages ask, in few statements, with the same effect as one after another."""

from collections.abc import Iterator, Mapping

from django.db import DataError, transaction

from cluster.consumer.reading import Order
from jobs.exceptions import Invalid, Problem, Refusal
from jobs.models import Role
from jobs.operations.access import EVERY_GROUP, Actor
from jobs.operations.results import report_result, run_with_key
from jobs.operations.tasks import cancel_tasks, schedule_tasks
from jobs.specs.task import KeyedReport, TaskKey, TaskSpec

SENDER = Actor("a message", "RabbitMQ", ((Role.EDITOR, EVERY_GROUP),))

Refusals = Iterator[tuple[int, Exception]]


def carry_out(orders: Mapping[int, Order | Refusal]) -> Refusals:
    """Why each of those that changed nothing was refused, by the same number."""
    tasks: dict[int, TaskSpec] = {}
    keys: dict[tuple[str, str], int] = {}
    for number, order in orders.items():
        if isinstance(order, Refusal):
            yield number, order
        elif isinstance(order, KeyedReport):
            yield from _report(number, order)
        else:
            # Schedules go before unschedules, which is right until an unscheduled key returns.
            if (key := (order.its_group, order.key or "")) in keys:
                yield from (*_schedule(tasks), *_unschedule(keys))
                tasks, keys = {}, {}
            if isinstance(order, TaskKey):
                keys[key] = number
            else:
                tasks[number] = order
    yield from (*_schedule(tasks), *_unschedule(keys))


def _schedule(tasks: dict[int, TaskSpec]) -> Refusals:
    """All at once; if that is refused, by halves, until the culprits stand alone."""
    try:
        if tasks:
            schedule_tasks(SENDER, list(tasks.values()))
    except (Refusal, DataError) as refusal:
        pairs, half = list(tasks.items()), len(tasks) // 2
        if half:
            yield from (*_schedule(dict(pairs[:half])), *_schedule(dict(pairs[half:])))
        elif isinstance(refusal, Invalid):
            yield pairs[0][0], Invalid(Problem(place[1:], text) for place, text in refusal.problems)
        else:
            yield pairs[0][0], refusal


def _unschedule(keys: dict[tuple[str, str], int]) -> Refusals:
    if keys:
        yield from ((keys[key], why) for key, why in cancel_tasks(SENDER, list(keys)).items())


def _report(number: int, report: KeyedReport) -> Refusals:
    try:
        with transaction.atomic():
            run = run_with_key(SENDER, report.run)
            report_result(SENDER, run, report.success, report.message or "", report.attempt)
    except (Refusal, DataError) as refusal:
        yield number, refusal
