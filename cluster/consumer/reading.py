"""What a message asks for, in the project's own formats."""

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
from jobs.specs.task import KeyedReport, TaskKey, TaskSpec

Order = TaskSpec | TaskKey | KeyedReport

LARGEST = 1024 * 1024
FORMATS: dict[str, type[Order]] = {
    "schedule": TaskSpec,
    "unschedule": TaskKey,
    "result": KeyedReport,
}


@dataclass
class Delivery:
    tag: int
    exchange: str
    is_repeat: bool  # The broker has sent it before, which doesn't say that anyone dealt with it.
    message_id: str | bytes | None
    headers: Mapping[str, Any]
    body: bytes

    @cached_property
    def digest(self) -> UUID:
        """With the body, so that a sender who reuses an id for another message loses nothing."""
        envelope = (self.exchange, self.message_id, self.headers.get(trendyol.CORRELATION))
        return UUID(bytes=blake2b(repr(envelope).encode() + self.body, digest_size=16).digest())


def queues() -> dict[str, list[str]]:
    """The exchanges that feed each. The project's three share a queue, and so have an order."""
    theirs = {name: [name] for name in trendyol.FORMATS if settings.AMQP.trendyol}
    return {settings.AMQP.queue: list(settings.AMQP.exchanges), **theirs}


def read(queue: str, delivery: Delivery) -> Order | Refusal:
    try:
        return _read(queue, delivery)
    except Refusal as refusal:
        return refusal
    except ValidationError as error:
        return Invalid.of(error)
    except Exception as error:  # It would come back for ever, and hold up all those behind it.
        return Refusal(f"it can't be read: {type(error).__name__}: {error}")


def _read(queue: str, delivery: Delivery) -> Order:
    if len(delivery.body) > LARGEST:
        raise Refusal(f"the body is larger than {LARGEST >> 20} MB")
    if not isinstance(data := read_json(delivery.body), dict):
        raise Refusal("the body must be a JSON object")
    if queue != settings.AMQP.queue:
        return trendyol.FORMATS[queue].model_validate(data).order(delivery.headers)
    if not (kind := settings.AMQP.exchanges.get(_first_exchange(delivery))):
        exchanges = ", ".join(settings.AMQP.exchanges)
        raise Refusal(f"its exchange says what it is: publish it to one of {exchanges}")
    return FORMATS[kind].model_validate(data)


def _first_exchange(delivery: Delivery) -> str:
    """A message that is moved back from the dead-letter queue arrives through none."""
    return delivery.exchange or str(delivery.headers.get("x-first-death-exchange"))
