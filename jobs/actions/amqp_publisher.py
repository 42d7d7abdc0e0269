"""A node's one connection for publishing. Nothing here tries again: only a new attempt does.

A channel carries one message at a time. The broker answers a missing exchange by closing the
channel, which would otherwise leave other jobs' messages in doubt.
"""

import asyncio
from typing import Any, NamedTuple

from django.conf import settings
from pika import BasicProperties, DeliveryMode
from pika.adapters.asyncio_connection import AsyncioConnection
from pika.exceptions import AMQPError, ChannelClosedByBroker
from pika.spec import Basic

from jobs.actions import amqp
from jobs.actions.attempt import Failure

CHANNELS = 128
# The broker drops the whole connection for properties that don't fit in a frame of 128 kB.
LARGEST_HEADERS = 64 * 1024


class OutgoingMessage(NamedTuple):
    exchange: str
    routing_key: str
    type: str
    id: str
    headers: dict[str, Any]
    body: bytes


class ConfirmingChannel:
    """An AMQP channel with publisher confirms.

    `reply` gets the broker's next answer on it: None for success, or else the cause of the failure.
    """

    def __init__(self, connection: AsyncioConnection) -> None:
        self.reply: asyncio.Future[str | None] = asyncio.Future()
        self.is_unroutable = self.is_used = False
        self.raw = connection.channel(on_open_callback=self._on_open)
        self.raw.add_on_close_callback(self._on_close)
        self.raw.add_on_return_callback(self._on_return)

    async def send(self, message: OutgoingMessage) -> str | None:
        self.reply, self.is_unroutable, self.is_used = asyncio.Future(), False, True
        properties = BasicProperties(
            content_type="application/json",
            delivery_mode=DeliveryMode.Persistent,
            message_id=message.id,
            type=message.type,
            app_id="tickwell",
            headers=message.headers,
        )
        self.raw.basic_publish(
            message.exchange, message.routing_key, message.body, properties, mandatory=True
        )
        cause = await self.reply
        if self.is_unroutable:
            return f"no queue takes a message with the routing key {message.routing_key!r}"
        return cause

    def _answer(self, cause: str | None) -> None:
        if not self.reply.done():
            self.reply.set_result(cause)

    def _on_open(self, _: object) -> None:
        self.raw.confirm_delivery(self._on_confirmation, lambda _: self._answer(None))

    def _on_confirmation(self, frame: Any) -> None:
        is_taken = isinstance(frame.method, Basic.Ack)
        self._answer(None if is_taken else "the broker did not take it: a queue is full or failing")

    def _on_return(self, *_: object) -> None:
        self.is_unroutable = True  # A confirmation follows all the same.

    def _on_close(self, _: object, error: BaseException) -> None:
        cause = amqp.cause_of(error)
        if isinstance(error, ChannelClosedByBroker):
            self._answer(f"the broker refused it: {cause}")
        elif self.is_used:
            self._answer(f"the broker went away before it confirmed, and may have it: {cause}")
        else:
            self._answer(f"the broker went away: {cause}")


class Publisher:
    current: "Publisher | None" = None

    def __init__(self) -> None:
        self.opened = asyncio.Event()
        self.failure = self.alarm = ""
        self.idle: list[ConfirmingChannel] = []
        self.free_channels = asyncio.Semaphore(CHANNELS)
        self.connection = AsyncioConnection(
            amqp.parameters("publisher"),
            lambda _: self.opened.set(),
            self._on_end,
            self._on_end,
            asyncio.get_running_loop(),
        )
        self.connection.add_on_connection_blocked_callback(self._on_alarm)
        self.connection.add_on_connection_unblocked_callback(self._on_alarm)

    def _on_end(self, _: object, error: BaseException) -> None:
        address = settings.AMQP.address
        self.failure = f"the broker at {address} can't be reached: {amqp.cause_of(error)}"
        self.opened.set()

    def _on_alarm(self, _: object, frame: Any) -> None:
        reason = getattr(frame.method, "reason", "")
        self.alarm = reason and f"the broker takes no messages: {reason}"

    async def send(self, message: OutgoingMessage) -> str | None:
        await self.opened.wait()
        async with self.free_channels:
            # While the broker blocks publishers (a memory or disk alarm), a message would wait in
            # the socket, and be delivered after its run had timed out.
            if self.failure or self.alarm:
                return self.failure or self.alarm
            channel = self.idle.pop() if self.idle else ConfirmingChannel(self.connection)
            try:
                cause = None if channel.is_used else await channel.reply
                cause = cause or await channel.send(message)
            except asyncio.CancelledError:
                if channel.raw.is_open or channel.raw.is_opening:
                    # Otherwise its late confirmation would be taken for the next message's.
                    channel.raw.close()
                raise
            if channel.raw.is_open:
                self.idle.append(channel)
            return cause


async def publish(message: OutgoingMessage) -> None:
    if sum(len(f"{k}{v}".encode()) + 6 for k, v in message.headers.items()) > LARGEST_HEADERS:
        raise Failure(f"the headers are larger than {LARGEST_HEADERS // 1024} kB")
    if not Publisher.current or Publisher.current.failure:
        Publisher.current = Publisher()
    try:
        cause = await Publisher.current.send(message)
    except AMQPError as error:
        cause = f"the broker went away: {amqp.cause_of(error)}"
    if cause:
        raise Failure(cause)
