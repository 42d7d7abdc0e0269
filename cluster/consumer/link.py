"""One connection to the broker, and the queues that this node reads through it."""

import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.db import OperationalError
from pika import BasicProperties, BlockingConnection
from pika.exceptions import ChannelClosedByBroker, ConsumerCancelled
from pika.spec import ACCESS_REFUSED, NOT_FOUND
from psycopg.errors import LockNotAvailable

from cluster.consumer.ledger import Ledger
from cluster.consumer.reading import LARGEST, Delivery, queues
from cluster.database.statements import brief_transaction

log = logging.getLogger(__name__)

BATCH = 500
BATCH_BYTES = 4 * LARGEST
# A batch holds its locks until it commits, and some orders are far slower than others.
BATCH_SECONDS = 0.3
LOOK_SECONDS = 1
LOCK_TRIES = 40


def dead_letters(queue: str) -> str:
    return f"{queue}.dead-letter"


def bookmarks(queue: str) -> str:
    return f"{queue}.bookmark"


class Reader:
    """The broker lets one exclusive consumer in at a time, so the other nodes stand by."""

    def __init__(self, link: "Link", queue: str) -> None:
        self.link, self.connection, self.queue = link, link.connection, queue
        self.arrived: deque[Delivery] = deque()
        self.size, self.quiet_looks = BATCH // 10, 0
        self.ledger: Ledger | None = None
        self.channel = self.connection.channel()
        self.channel.basic_qos(prefetch_count=2 * BATCH)
        self.channel.basic_consume(queue, self._on_delivery, exclusive=True)
        self.channel.tx_select()

    def _on_delivery(self, _: object, method: Any, properties: Any, body: bytes) -> None:
        envelope = (method.delivery_tag, method.exchange, method.redelivered)
        self.arrived.append(
            Delivery(*envelope, properties.message_id, properties.headers or {}, body)
        )

    def take_over(self) -> None:
        with self.connection.channel() as channel:  # Closing it puts the bookmark back.
            _, _, mark = channel.basic_get(bookmarks(self.queue))
        self.ledger = Ledger(
            self.queue, self.link.node, int(mark) if mark and mark.isdigit() else None
        )
        # Also the proof that it was still the reader when it took its batch number.
        self._commit()
        log.info("%s reads the queue %s", self.link.node, self.queue)

    def step(self) -> None:
        assert self.ledger
        batch, began = self._next_batch(), time.monotonic()
        refused = self._enter(batch)
        fitting = len(batch) * BATCH_SECONDS / (time.monotonic() - began)
        if fitting < len(batch) or len(batch) == self.size:
            self.size = max(10, min(int(fitting), BATCH))
        for tag in refused:
            self.channel.basic_reject(tag, requeue=False)
        if taken := [one.tag for one in batch if one.tag not in refused]:
            self.channel.basic_ack(taken[-1], multiple=True)
        self._commit()
        self.quiet_looks = 0

    def _next_batch(self) -> list[Delivery]:
        batch: list[Delivery] = []
        digests, room = set(), BATCH_BYTES
        while self.arrived and len(batch) < self.size and room > 0:
            if self.arrived[0].message_id and self.arrived[0].digest in digests:
                break
            batch.append(one := self.arrived.popleft())
            digests.add(one.digest)
            room -= len(one.body)
        return batch

    def _enter(self, batch: list[Delivery]) -> set[int]:
        assert self.ledger
        for _ in range(LOCK_TRIES):
            try:
                return self.ledger.enter(batch)
            except OperationalError as error:
                if not isinstance(error.__cause__, LockNotAvailable):
                    raise
            self.connection.sleep(0.01)
        return self.ledger.enter(batch)

    def _commit(self) -> None:
        assert self.ledger
        if time.monotonic() >= self.link.publishes_from:
            mark = str(self.ledger.batch).encode()
            self.channel.basic_publish("", bookmarks(self.queue), mark, BasicProperties())
        self.channel.tx_commit()
        self.ledger.acknowledged = self.ledger.batch

    def report(self, waiting: int, dead: int) -> None:
        assert self.ledger
        if not (self.channel.is_open and self.channel.consumer_tags):
            raise ConsumerCancelled(f"the broker has stopped delivering from {self.queue}")
        with brief_transaction():
            self.ledger.note(waiting=waiting + len(self.arrived), dead=dead)
        self.quiet_looks = 0 if waiting or self.arrived else self.quiet_looks + 1
        if self.quiet_looks > 2:
            self.ledger.lift_doubts()


class Link:
    def __init__(self, connection: BlockingConnection, node: str, publishes_from: float) -> None:
        self.connection, self.node, self.publishes_from = connection, node, publishes_from
        self.readers: dict[str, Reader] = {}
        self.channel = connection.channel()
        for queue, exchanges in queues().items():
            self._declare(queue, exchanges)

    def _declare(self, queue: str, exchanges: list[str]) -> None:
        route = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead_letters(queue)}
        self._unless_there(lambda **how: self.channel.queue_declare(dead_letters(queue), **how))
        self.channel.queue_declare(queue, durable=True, arguments=route)
        self.channel.queue_declare(bookmarks(queue), durable=True, arguments={"x-max-length": 1})
        for name in exchanges:
            self._unless_there(
                lambda name=name, **how: self.channel.exchange_declare(name, "fanout", **how)
            )
            self.channel.queue_bind(queue, name, "#")  # The key is for a topic exchange.

    def _unless_there(self, declare: Callable[..., object]) -> None:
        """What a service has declared in its own way is used as it is."""
        try:
            declare(passive=True)
        except ChannelClosedByBroker as error:
            if error.reply_code != NOT_FOUND:
                raise
            self.channel = self.connection.channel()
            declare(durable=True)

    def serve(self, goes_on: Callable[[], bool], on_look: Callable[[], None]) -> None:
        next_look = 0.0
        try:
            while goes_on():
                if time.monotonic() >= next_look:
                    self._look()
                    on_look()
                    next_look = time.monotonic() + LOOK_SECONDS
                is_busy = any(reader.arrived for reader in self.readers.values())
                self.connection.process_data_events(0 if is_busy else LOOK_SECONDS / 4)
                for reader in self.readers.values():
                    if reader.arrived:
                        reader.step()
        finally:
            for ledger in filter(None, (reader.ledger for reader in self.readers.values())):
                with suppress(Exception), brief_transaction():
                    ledger.note()  # If the broker is restarting, the bookmark won't say it.

    def _look(self) -> None:
        for queue in queues():
            found = self.channel.queue_declare(queue, passive=True).method
            if queue not in self.readers and not found.consumer_count:
                self._volunteer(queue)
            if reader := self.readers.get(queue):
                dead = self.channel.queue_declare(dead_letters(queue), passive=True).method
                reader.report(found.message_count or 0, dead.message_count or 0)

    def _volunteer(self, queue: str) -> None:
        try:
            self.readers[queue] = Reader(self, queue)
        except ChannelClosedByBroker as error:
            if error.reply_code != ACCESS_REFUSED or "exclusive" not in error.reply_text:
                raise
        else:
            self.readers[queue].take_over()
