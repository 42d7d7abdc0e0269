"""Parses a message into an instruction: a task to schedule, move or cancel, or a run's result."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any
from uuid import UUID

from django.conf import settings
from pydantic import ValidationError

from cluster.consumer import trendyol
from jobs.exceptions import Invalid, Refusal
from jobs.specs.json_body import read_json
from jobs.specs.task import KeyedMove, KeyedReport, TaskKey, TaskSpec
from jobs.tracing import received

Instruction = TaskSpec | TaskKey | KeyedMove | KeyedReport

LARGEST_BODY = 1024 * 1024
FORMATS: dict[str, type[Instruction]] = {
    "schedule": TaskSpec,
    "unschedule": TaskKey,
    "result": KeyedReport,
}


@dataclass
class Delivery:
    tag: int  # The broker's number for it on this channel, by which it is acknowledged.
    exchange: str
    redelivered: bool  # The broker has sent it before. That is no sign that it was applied.
    message_id: str | bytes | None
    headers: Mapping[str, Any]
    body: bytes

    @cached_property
    def digest(self) -> UUID:
        """With the body, so that a sender who reuses an id for another message loses nothing."""
        envelope = (self.exchange, self.message_id, self.headers.get(trendyol.CORRELATION))
        return UUID(bytes=blake2b(repr(envelope).encode() + self.body, digest_size=16).digest())


def exchanges_by_queue() -> dict[str, list[str]]:
    """Tickwell's three exchanges feed one queue, so that their messages stay in order."""
    trendyols = {name: [name] for name in trendyol.FORMATS if settings.AMQP.trendyol}
    return {settings.AMQP.queue: list(settings.AMQP.exchanges), **trendyols}


def parse(queue: str, delivery: Delivery) -> Instruction | Refusal:
    try:
        return _in_its_trace(_parse(queue, delivery), delivery)
    except Refusal as refusal:
        return refusal
    except ValidationError as error:
        return Invalid.of(error)
    except Exception as error:  # Or it would be redelivered for ever, and block the queue.
        return Refusal(f"it can't be read: {type(error).__name__}: {error}")


def _parse(queue: str, delivery: Delivery) -> Instruction:
    if len(delivery.body) > LARGEST_BODY:
        raise Refusal(f"the body is larger than {LARGEST_BODY >> 20} MB")
    if not isinstance(data := read_json(delivery.body), dict):
        raise Refusal("the body must be a JSON object")
    if queue != settings.AMQP.queue:
        return trendyol.FORMATS[queue].model_validate(data).instruction(delivery.headers)
    if not (kind := settings.AMQP.exchanges.get(_first_exchange(delivery))):
        exchanges = ", ".join(settings.AMQP.exchanges)
        raise Refusal(f"its exchange says what it is: publish it to one of {exchanges}")
    is_a_move = kind == "schedule" and "move" in data
    return (KeyedMove if is_a_move else FORMATS[kind]).model_validate(data)


def _in_its_trace(instruction: Instruction, delivery: Delivery) -> Instruction:
    traceparent = received(delivery.headers.get("traceparent"))
    if traceparent and isinstance(instruction, TaskSpec) and not instruction.traceparent:
        return instruction.model_copy(update={"traceparent": traceparent})
    return instruction


def _first_exchange(delivery: Delivery) -> str:
    """A message that is moved back from the dead-letter queue comes through no exchange."""
    return delivery.exchange or str(delivery.headers.get("x-first-death-exchange"))
