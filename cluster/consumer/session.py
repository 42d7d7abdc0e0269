"""One connection to the broker. It reads each queue that no other node reads."""

import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import TypeVar

from django.db import OperationalError
from pika import BlockingConnection
from pika.exceptions import ChannelClosedByBroker
from pika.spec import ACCESS_REFUSED
from psycopg.errors import DeadlockDetected, DiskFull, LockNotAvailable

from cluster.consumer.formats import exchanges_by_queue
from cluster.consumer.queues import Queues, dead_letters
from cluster.consumer.reader import Reader

Result = TypeVar("Result")

CHECK_SECONDS = 1
# After these the transaction is known to be undone, and another node would do no better.
WORTH_RETRYING = (LockNotAvailable, DeadlockDetected, DiskFull)
RETRY_SECONDS = 0.2
QUIET_TRIES = 10  # A short wait for a lock is no failure to report.


class Session:
    def __init__(
        self,
        connection: BlockingConnection,
        node: str,
        publishes_from: float,
        goes_on: Callable[[], bool],
        on_failure: Callable[[Exception], None],
    ) -> None:
        self.connection, self.node, self._publishes_from = connection, node, publishes_from
        self._goes_on, self._on_failure = goes_on, on_failure
        self._readers: dict[str, Reader] = {}
        self._queues = Queues(connection)
        for queue, exchanges in exchanges_by_queue().items():
            self._queues.declare(queue, exchanges)

    @property
    def may_publish(self) -> bool:
        return time.monotonic() >= self._publishes_from

    def run(self, after_check: Callable[[], None]) -> None:
        check_at = 0.0
        try:
            while self._goes_on():
                if time.monotonic() >= check_at:
                    self._check_queues()
                    self.retrying(after_check)
                    check_at = time.monotonic() + CHECK_SECONDS
                is_busy = any(reader.arrived for reader in self._readers.values())
                self._wait(self.connection.process_data_events, 0 if is_busy else CHECK_SECONDS / 4)
                for reader in self._readers.values():
                    if reader.arrived:
                        reader.apply_batch()
        finally:
            # A broker that is restarting loses the bookmark, so tell the database how far it got.
            for reader in self._readers.values():
                with suppress(Exception):
                    reader.receipts.report()

    def retrying(self, transaction: Callable[[], Result]) -> Result:
        """It keeps the messages meanwhile, since a quorum queue counts every redelivery."""
        tries = count(1)
        while True:
            try:
                return transaction()
            except OperationalError as error:
                if not (isinstance(error.__cause__, WORTH_RETRYING) and self._goes_on()):
                    raise
                if next(tries) > QUIET_TRIES:
                    self._on_failure(error)
            self._wait(self.connection.sleep, RETRY_SECONDS)

    def _wait(self, wait: Callable[[float], None], seconds: float) -> None:
        """Deliveries arrive, and heartbeats are sent, only in the client's own ways of waiting."""
        try:
            wait(seconds)
        except ChannelClosedByBroker:
            # The client raises every refusal once more here, also those that were dealt with.
            if not all(reader.is_open for reader in self._readers.values()):
                raise

    def _check_queues(self) -> None:
        for queue in exchanges_by_queue():
            if queue not in self._readers and self._queues.may_consume(queue):
                self._try_to_read(queue)
            if reader := self._readers.get(queue):
                reader.report(self._queues.length(queue), self._queues.length(dead_letters(queue)))

    def _try_to_read(self, queue: str) -> None:
        try:
            self._readers[queue] = Reader(self, queue)
        except ChannelClosedByBroker as error:
            if error.reply_code != ACCESS_REFUSED or "exclusive" not in error.reply_text:
                raise
