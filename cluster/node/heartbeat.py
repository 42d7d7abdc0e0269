"""Proof of life, from the node's parent process, so that no job can delay it."""

import logging
import threading
import time
from datetime import timedelta

import psutil
from django.conf import settings

from cluster.database.deadlines import limit_waits
from cluster.database.statements import (
    RETRY_SECONDS,
    STATEMENT_SECONDS,
    LoggedFailures,
    brief_transaction,
    in_one_trip,
)
from cluster.models import Event, Node
from cluster.monitoring.schema_check import schema_mismatch
from cluster.node.shared_state import Phase, SharedState

log = logging.getLogger(__name__)

LEASE = timedelta(seconds=settings.LEASE_SECONDS)
# A longer wait between two beats means that the fault may be here, or in the database.
GAP = timedelta(seconds=settings.HEARTBEAT_SECONDS * 2.5)
STALLED_SECONDS = STATEMENT_SECONDS + 2
RECHECK_SECONDS = 10

BEAT = """
UPDATE cluster_node
SET steady_since = CASE WHEN last_heartbeat < now() - %(gap)s THEN now() ELSE steady_since END,
    last_heartbeat = now(), expires_at = now() + %(lease)s, stopping = %(stopping)s,
    trouble = %(trouble)s, cpu_percent = %(cpu)s, memory_percent = %(memory)s,
    clock_offset = %(clock)s - extract(epoch FROM now())
WHERE id = %(id)s AND ended_at IS NULL
RETURNING (SELECT max(id) FROM django_migrations)
"""


class Heartbeat(threading.Thread):
    def __init__(self, node: Node, board: SharedState) -> None:
        super().__init__(name="heartbeat", daemon=True)
        self.node, self.board = node, board
        self.ended = threading.Event()
        self._mismatch = self._reported = ""
        self._schema_checked = (0, 0.0)  # At which migration, and when.
        self._beating_since = time.monotonic()

    def run(self) -> None:
        limit_waits(GAP.total_seconds())
        attempts = LoggedFailures("write the heartbeat")
        while not self.ended.is_set():
            began = time.monotonic()
            with attempts:
                self.beat()
            pause = RETRY_SECONDS if attempts.failing else settings.HEARTBEAT_SECONDS
            self.ended.wait(began + pause - time.monotonic())

    def beat(self) -> None:
        had_lapsed = self.board.lease_left <= 0
        sent = time.monotonic()
        if had_lapsed:
            self._beating_since = sent
        facts = {
            "id": self.node.pk,
            "gap": GAP,
            "lease": LEASE,
            "stopping": self.board.phase != Phase.WORKING,
            "trouble": self._trouble(),
            "cpu": psutil.cpu_percent(),
            "memory": psutil.virtual_memory().percent,
            "clock": time.time(),
        }
        [beaten] = in_one_trip([BEAT], facts)
        if not beaten:
            self._rejoin(facts)
        elif (
            beaten[0][0] != self._schema_checked[0]
            or sent > self._schema_checked[1] + RECHECK_SECONDS
        ):
            self._mismatch = schema_mismatch()
            self.board.shared.is_unfit = bool(self._mismatch)
            self._schema_checked = (beaten[0][0], sent)
        # Counted from before the statement, so it ends here no later than in the database.
        self.board.shared.lease_ends = sent + settings.LEASE_SECONDS
        if had_lapsed:
            self.board.ring()

    def _trouble(self) -> str:
        """Time counts only while the beats get through: in an outage nothing can make progress."""
        shared, stalled = self.board.shared, time.monotonic() - STALLED_SECONDS
        trouble = self._mismatch
        if (
            not trouble
            and self.node.capacity
            and max(shared.claimed_at, self._beating_since) < stalled
        ):
            trouble = "it has not been able to claim runs; see its log"
        if not trouble and max(shared.did_duties_at, self._beating_since) < stalled:
            trouble = "it has not been able to plan or reap; see its log"
        if trouble != self._reported:
            log.warning(
                "%s %s", self.node.name, f"is not working: {trouble}" if trouble else "works again"
            )
        self._reported = trouble
        return trouble

    @brief_transaction()
    def _rejoin(self, facts: dict[str, object]) -> None:
        # The row is missing if a failover to an asynchronous standby forgot it.
        Node.objects.bulk_create([self.node], ignore_conflicts=True)
        Node.objects.filter(pk=self.node.pk).update(ended_at=None)
        in_one_trip([BEAT], facts)
        Event.record(Event.Kind.REJOINED, self.node.name, "is back after being declared dead")
