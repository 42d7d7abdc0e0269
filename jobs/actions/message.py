"""Publish a message to RabbitMQ. Only the broker's confirmation is a success."""

import asyncio
from collections.abc import Iterator
from datetime import timedelta
from importlib import import_module
from typing import Annotated, ClassVar, Self

from django.conf import settings
from pydantic import AfterValidator, Field, model_validator
from pydantic_core import to_json

from jobs.actions.attempt import Attempt, Failure
from jobs.actions.base import Action, Lane
from jobs.actions.http import identity_headers
from jobs.actions.placeholders import RUN_FACTS, fill
from jobs.exceptions import Place, Problem
from jobs.specs.strict import refuse
from jobs.specs.values import strings_in

LONGEST_AMQP_NAME = 255  # In bytes: AMQP's short string.


def _fits(name: str) -> str:
    if len(name.encode()) > LONGEST_AMQP_NAME:
        raise ValueError(f"is longer than {LONGEST_AMQP_NAME} bytes")
    return name


Short = Annotated[str, AfterValidator(_fits)]


class MessageAction(Action):
    default_timeout: ClassVar[timedelta | None] = timedelta(minutes=5)
    _is_loaded: ClassVar[bool] = False

    exchange: Short = Field("", description="It must exist. Leave it out to send to one queue.")
    type: Short = Field(min_length=1, description="What consumers filter on, such as REINDEX.")
    routing_key: Short | None = Field(
        None, description="Default: the type. With no exchange, the queue's name."
    )
    headers: dict[Short, str] = Field({}, description="Sent along with the run's own headers.")

    @model_validator(mode="after")
    def _has_somewhere_to_go(self) -> Self:
        if not (self.exchange or self.routing_key):
            refuse(Problem(("exchange",), "is required, unless routing_key names a queue"))
        return self

    @property
    def lane(self) -> Lane:
        return Lane.CALL

    def summary(self) -> str:
        return f"{self.type} to {self.exchange or self.routing_key}"

    def templates(self) -> Iterator[tuple[Place, str]]:
        return strings_in({"routing_key": self.routing_key, "headers": self.headers})

    async def perform(self, attempt: Attempt) -> None:
        attempt.command = self.summary()
        if not settings.AMQP.url:
            raise Failure("TICKWELL_AMQP_URL is not set on this node")
        # Imported in a thread, because on the event loop it would hold up every call.
        if not MessageAction._is_loaded:
            await asyncio.to_thread(import_module, "jobs.actions.amqp_publisher")
            MessageAction._is_loaded = True
        from jobs.actions.amqp_publisher import OutgoingMessage, publish

        routing_key = self.type if self.routing_key is None else fill(self.routing_key, attempt)
        if len(routing_key.encode()) > LONGEST_AMQP_NAME:
            raise Failure(f"the routing key is longer than {LONGEST_AMQP_NAME} bytes")
        own = {name: fill(template, attempt) for name, template in self.headers.items()}
        run = {fact: getattr(attempt, fact) for fact in RUN_FACTS}
        item = {"item": attempt.inputs["item"]} if "item" in attempt.inputs else {}
        body = to_json({"type": self.type, "params": attempt.params, **item, "run": run})
        headers = identity_headers(attempt, "traceparent") | own
        await publish(
            OutgoingMessage(self.exchange, routing_key, self.type, attempt.key, headers, body)
        )
