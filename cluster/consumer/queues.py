"""Declares a queue, its two companions and its exchanges.

New queues are classic, whatever the broker's default type is. A quorum queue ignores a consumer's
demand to be the only one, and dead-letters a message that has been delivered 20 times. 0.1.0 named
no type, so its queues may be of either, and a queue's type can't be changed.
"""

from collections.abc import Callable, Mapping, Sequence

from pika import BlockingConnection
from pika.adapters.blocking_connection import BlockingChannel
from pika.exceptions import ChannelClosedByBroker
from pika.spec import NOT_FOUND, PRECONDITION_FAILED, RESOURCE_LOCKED

QUEUE_TYPE = "x-queue-type"
CLASSIC = {QUEUE_TYPE: "classic"}
# A queue can be declared again only as it was the first time. Some versions tell "no type" apart.
AS_FIRST_DECLARED: Sequence[Mapping[str, str]] = (CLASSIC, {}, {QUEUE_TYPE: "quorum"})


def dead_letters(queue: str) -> str:
    return f"{queue}.dead-letter"


def bookmarks(queue: str) -> str:
    """The queue that holds one message, the bookmark: see receipts.py."""
    return f"{queue}.bookmark"


class Queues:
    def __init__(self, connection: BlockingConnection) -> None:
        self._connection, self._channel = connection, connection.channel()
        self._classic: set[str] = set()

    @property
    def channel(self) -> BlockingChannel:
        """The broker closes a channel whenever it refuses something."""
        if not self._channel.is_open:
            self._channel = self._connection.channel()
        return self._channel

    def declare(self, queue: str, exchanges: list[str]) -> None:
        """A dead-letter queue or an exchange that a service has declared is used as it is."""
        if not self._exists(self.channel.queue_declare, dead_letters(queue)):
            self.channel.queue_declare(dead_letters(queue), durable=True, arguments=CLASSIC)
        route = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead_letters(queue)}
        if self._declare_of_any_type(queue, route) == CLASSIC:
            self._classic.add(queue)
        self._declare_of_any_type(bookmarks(queue), {"x-max-length": 1})
        for name in exchanges:
            if not self._exists(self.channel.exchange_declare, name):
                self.channel.exchange_declare(name, "fanout", durable=True)
            self.channel.queue_bind(queue, name, "#")  # The key is for a topic exchange.

    def length(self, queue: str) -> int:
        """Not counting the messages that have been delivered and await an acknowledgement."""
        return self.channel.queue_declare(queue, passive=True).method.message_count or 0

    def may_consume(self, queue: str) -> bool:
        """If two nodes find a classic queue free at once, the broker admits only one of them."""
        if self._has_consumer(queue):
            return False
        return queue in self._classic or (self._lock(queue) and not self._has_consumer(queue))

    def _has_consumer(self, queue: str) -> bool:
        return bool(self.channel.queue_declare(queue, passive=True).method.consumer_count)

    def _lock(self, queue: str) -> bool:
        """An exclusive queue serves as a lock: one connection has it, until that one closes."""
        try:
            self.channel.queue_declare(f"{queue}.reader", exclusive=True, arguments=CLASSIC)
        except ChannelClosedByBroker as error:
            if error.reply_code != RESOURCE_LOCKED:
                raise
            return False
        return True

    def _declare_of_any_type(
        self, queue: str, arguments: Mapping[str, object]
    ) -> Mapping[str, str]:
        for kind in AS_FIRST_DECLARED:
            try:
                self.channel.queue_declare(queue, durable=True, arguments={**arguments, **kind})
                break
            except ChannelClosedByBroker as error:
                differs = error.reply_code == PRECONDITION_FAILED and QUEUE_TYPE in error.reply_text
                if not differs or kind == AS_FIRST_DECLARED[-1]:
                    raise
        return kind

    def _exists(self, declare: Callable[..., object], name: str) -> bool:
        try:
            declare(name, passive=True)
        except ChannelClosedByBroker as error:
            if error.reply_code != NOT_FOUND:
                raise
            return False
        return True
