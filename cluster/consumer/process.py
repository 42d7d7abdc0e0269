"""The consumer's process. After a failure it disconnects, so that another node can read."""

import logging
import os
import time
from contextlib import suppress

from django.conf import settings
from pika import BlockingConnection
from pika.adapters.utils.connection_workflow import AMQPConnectorException
from pika.exceptions import AMQPError, ConnectionBlockedTimeout

from cluster.consumer.models import BrokerLink
from cluster.consumer.receipts import ReaderReplaced
from cluster.consumer.session import Session
from cluster.database.deadlines import limit_waits
from cluster.database.statements import STATEMENT_SECONDS, brief_transaction
from cluster.models import Node
from cluster.node.health import Loop
from cluster.node.shared_state import Part, SharedState
from jobs.actions import amqp
from jobs.engine.sql import database_now
from jobs.exceptions import Refusal

log = logging.getLogger(__name__)

RETRY_SECONDS = 1
BLOCKED_SECONDS = 3
# A broker that is short of memory or disk blocks whoever publishes, and may need its queues read
# in order to recover. The consumer then does without bookmarks for this long.
ALARM_SECONDS = 60
# A frozen reader keeps its queue until the broker has missed two or three of its heartbeats. At
# this interval, that takes about as long as for its node to be declared dead.
HEARTBEAT_SECONDS = max(1, round(settings.LEASE_SECONDS / 3))
BROKER_ERRORS = (AMQPError, AMQPConnectorException, OSError, ReaderReplaced, Refusal)


class Consumer:
    def __init__(self, node: Node, shared: SharedState) -> None:
        self.node, self.shared = node, shared
        self.health = shared.health(Loop.CONSUME)
        self.reported: str | None = None
        self.publishes_from = 0.0
        self.checks = 0  # Of the queues, in this session.

    def run(self) -> None:
        limit_waits(STATEMENT_SECONDS + 1)
        while self._goes_on():
            with self.health:
                database_now()  # Without a database, it leaves the queues to the other nodes.
                try:
                    self._consume()
                except BROKER_ERRORS as error:
                    self._report(amqp.cause_of(error))
            time.sleep(RETRY_SECONDS)

    def _goes_on(self) -> bool:
        self.shared.pulse(Part.CONSUMER)
        return not self.shared.is_stopping and os.getppid() == self.node.pid

    def _after_check(self) -> None:
        self._report("")
        self.checks += 1
        if self.checks > 1:  # The first comes before any message, so it proves too little.
            self.health.report(None)
        self.health.begin()

    def _consume(self) -> None:
        parameters = amqp.parameters(f"consumer on {self.node.name}", HEARTBEAT_SECONDS)
        parameters.blocked_connection_timeout = BLOCKED_SECONDS
        connection, self.checks = BlockingConnection(parameters), 0
        try:
            session = Session(
                connection, self.node.name, self.publishes_from, self._goes_on, self.health.report
            )
            session.run(self._after_check)
        except ConnectionBlockedTimeout:
            self.publishes_from = time.monotonic() + ALARM_SECONDS
            raise Refusal("it has a memory or disk alarm") from None
        finally:
            with suppress(AMQPError):
                connection.close()

    def _report(self, error: str) -> None:
        """Store and log the connection's state when it changes. No error means that it works."""
        if error == self.reported:
            return
        address = settings.AMQP.address
        state: dict[str, object] = {"address": address, "error": error}
        if bool(error) != bool(self.reported) or self.reported is None:
            state["since"] = database_now()
        with brief_transaction():
            BrokerLink.objects.update_or_create(node_id=self.node.pk, defaults=state)
        if error:
            log.warning("can't use the broker at %s: %s", address, error)
        else:
            log.info("connected to the broker at %s", address)
        self.reported = error
