"""Reads one queue, as its only consumer, which is what keeps its messages in order."""

import logging
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from pika import BasicProperties, BlockingConnection
from pika.exceptions import ConsumerCancelled

from cluster.consumer.formats import LARGEST_BODY, Delivery
from cluster.consumer.queues import bookmarks
from cluster.consumer.receipts import ReceiptLog

log = logging.getLogger(__name__)

Result = TypeVar("Result")

SMALLEST_BATCH, FIRST_BATCH, LARGEST_BATCH = 10, 50, 500
BATCH_BYTES = 4 * LARGEST_BODY
# A batch holds its locks until it commits, and some messages are far slower than others. So the
# number in a batch is adjusted to take this long.
BATCH_SECONDS = 0.3
# A queue that has been empty for this many reports in a row has nothing left to redeliver.
EMPTY_REPORTS = 3


class Session(Protocol):
    connection: BlockingConnection
    node: str

    @property
    def may_publish(self) -> bool: ...

    def retrying(self, transaction: Callable[[], Result]) -> Result: ...


class Reader:
    """The broker refuses a new one while the queue has another consumer."""

    def __init__(self, session: Session, queue: str) -> None:
        self._session, self._queue = session, queue
        self.arrived: deque[Delivery] = deque()
        self._batch_size, self._empty_reports = FIRST_BATCH, 0
        self._channel = session.connection.channel()
        self._channel.basic_qos(prefetch_count=2 * LARGEST_BATCH)
        self._channel.basic_consume(queue, self._on_delivery, exclusive=True)
        self._channel.tx_select()
        bookmark = self._read_bookmark()
        self.receipts = session.retrying(lambda: ReceiptLog(queue, session.node, bookmark))
        # This fails if the broker has dropped this node meanwhile, and another is the reader.
        self._commit_to_broker()
        log.info("%s reads the queue %s", session.node, queue)

    @property
    def is_open(self) -> bool:
        return self._channel.is_open

    def apply_batch(self) -> None:
        batch = self._next_batch()
        refused = self._session.retrying(lambda: self._commit_and_resize(batch))
        if not batch[-1].redelivered:  # Redeliveries come first, so there are no more.
            self._session.retrying(self.receipts.clear_doubts)
        for tag in refused:
            self._channel.basic_reject(tag, requeue=False)
        if applied := [one.tag for one in batch if one.tag not in refused]:
            self._channel.basic_ack(applied[-1], multiple=True)
        self._commit_to_broker()
        self._empty_reports = 0

    def report(self, waiting: int, dead: int) -> None:
        """Store the lengths of the queue and of its dead-letter queue, for the cluster page."""
        if not (self.is_open and self._channel.consumer_tags):
            raise ConsumerCancelled(f"the broker has stopped delivering from {self._queue}")
        waiting += len(self.arrived)
        self._session.retrying(lambda: self.receipts.report(waiting=waiting, dead=dead))
        self._empty_reports = 0 if waiting else self._empty_reports + 1
        if self._empty_reports >= EMPTY_REPORTS:
            self._session.retrying(self.receipts.clear_doubts)

    def _on_delivery(self, _: object, method: Any, properties: Any, body: bytes) -> None:
        envelope = (method.delivery_tag, method.exchange, method.redelivered)
        self.arrived.append(
            Delivery(*envelope, properties.message_id, properties.headers or {}, body)
        )

    def _read_bookmark(self) -> int | None:
        with self._session.connection.channel() as channel:  # Closing it puts the bookmark back.
            _, _, body = channel.basic_get(bookmarks(self._queue))
        return int(body) if body and body.isdigit() else None

    def _next_batch(self) -> list[Delivery]:
        batch: list[Delivery] = []
        digests, room = set(), BATCH_BYTES
        while self.arrived and len(batch) < self._batch_size and room > 0:
            if self.arrived[0].message_id and self.arrived[0].digest in digests:
                break  # It is known as a repeat only once the first has its receipt.
            batch.append(one := self.arrived.popleft())
            digests.add(one.digest)
            room -= len(one.body)
        return batch

    def _commit_and_resize(self, batch: list[Delivery]) -> set[int]:
        began = time.monotonic()
        refused = self.receipts.commit(batch)
        would_fit = len(batch) * BATCH_SECONDS / (time.monotonic() - began)
        # A quick batch that was not full is too small a sample to grow by.
        if would_fit < len(batch) or len(batch) == self._batch_size:
            self._batch_size = max(SMALLEST_BATCH, min(int(would_fit), LARGEST_BATCH))
        return refused

    def _commit_to_broker(self) -> None:
        """The acknowledgements so far and a new bookmark, in one transaction of the broker's."""
        if self._session.may_publish:
            bookmark = str(self.receipts.batch).encode()
            self._channel.basic_publish("", bookmarks(self._queue), bookmark, BasicProperties())
        self._channel.tx_commit()
        self.receipts.acknowledged = self.receipts.batch
