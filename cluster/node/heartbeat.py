"""Proof of life, and a report of what is failing. No job runs in this process to delay it.

Each heartbeat renews the node's lease: the time for which no other node may declare it dead.
"""

import json
import logging
import time
from datetime import timedelta

import psutil
from django.conf import settings

from cluster.database.deadlines import limit_waits, waits_limited_to
from cluster.database.statements import RETRY_SECONDS, brief_transaction, in_one_trip
from cluster.models import Event, LoopFailure, Node, describe_failures
from cluster.monitoring.schema_check import schema_mismatch
from cluster.node.health import Loop
from cluster.node.listener import Listener
from cluster.node.shared_state import Phase, SharedState
from cluster.restores.origin import IS_ORIGINAL
from cluster.restores.pausing import pause_if_copy
from jobs.engine.sql import database_now
from jobs.schedules.elapsed import duration

log = logging.getLogger(__name__)

LEASE = timedelta(seconds=settings.LEASE_SECONDS)
# A longer wait between two heartbeats means that the fault may be here, or in the database.
LONGEST_GAP = timedelta(seconds=settings.HEARTBEAT_SECONDS * 2.5)
RECHECK_SECONDS = 10
PAUSING_SECONDS = 50  # For a statement that pauses a restored copy, which may be large.

# In a copy of the database it renews nothing, so no node claims a run before the copy is paused.
BEAT = f"""
UPDATE cluster_node
SET steady_since = CASE WHEN last_heartbeat < now() - %(gap)s THEN now() ELSE steady_since END,
    last_heartbeat = now(), expires_at = now() + %(lease)s, stopping = %(stopping)s,
    stopping_since = CASE WHEN %(stopping)s THEN coalesce(stopping_since, now()) END,
    trouble = %(trouble)s, failing_loops = %(failing_loops)s,
    cpu_percent = %(cpu)s, memory_percent = %(memory)s,
    clock_offset = %(clock)s - extract(epoch FROM now())
WHERE id = %(id)s AND ended_at IS NULL AND {IS_ORIGINAL}
RETURNING (SELECT max(id) FROM django_migrations)
"""


class Heartbeat:
    def __init__(self, node: Node, shared: SharedState) -> None:
        self.node, self.shared = node, shared
        self._mismatch = ""
        self._logged: list[str] = []
        self._checked_migration, self._checked_at = 0, 0.0
        self._got_through_at = time.monotonic()

    def run(self, listener: Listener) -> None:
        """Returns when the node's runs have ended, and it is about to exit."""
        limit_waits(LONGEST_GAP.total_seconds())
        health = self.shared.health(Loop.HEARTBEAT)
        while self.shared.phase != Phase.LEAVING:
            began = time.monotonic()
            with health:
                self.beat()
                self._note_success(after_failing=health.failing)
            due_at = began + (RETRY_SECONDS if health.failing else settings.HEARTBEAT_SECONDS)
            while (pause := due_at - time.monotonic()) > 0 and self.shared.phase != Phase.LEAVING:
                step = min(pause, 0.02 if self.shared.is_stopping else 0.25)
                listener.listen(step, is_connected=not health.failing)

    def beat(self) -> None:
        shared, sent = self.shared, time.monotonic()
        if had_lapsed := shared.lease_left <= 0:
            shared.beating_since = sent
        failures = self._failing_loops()
        cannot_claim = [failure for failure in failures if failure["loop"] == Loop.CLAIM]
        facts = {
            "id": self.node.pk,
            "gap": LONGEST_GAP,
            "lease": LEASE,
            "stopping": shared.is_stopping,
            "trouble": self._mismatch or describe_failures(cannot_claim),
            "failing_loops": json.dumps(failures, ensure_ascii=False),
            "cpu": psutil.cpu_percent(),
            "memory": psutil.virtual_memory().percent,
            "clock": time.time(),
        }
        self._log_change(failures)
        [renewed] = in_one_trip([BEAT], facts)
        if renewed:
            self._check_schema(latest_migration=renewed[0][0])
        else:
            with waits_limited_to(PAUSING_SECONDS):
                pause_if_copy()
            self._rejoin(facts)
        # Counted from before the statement, so it ends here no later than in the database.
        shared.lease_ends = sent + settings.LEASE_SECONDS
        if had_lapsed:
            shared.wake_pipe.send()

    @property
    def _silence(self) -> timedelta:
        return timedelta(seconds=time.monotonic() - self._got_through_at)

    def _note_success(self, after_failing: bool) -> None:
        """An outage can be recorded only once it is over, and each node tells of its own."""
        if after_failing and (gap := self._silence) > LONGEST_GAP:
            with brief_transaction():
                message = f"was without the database for {duration(gap)}"
                Event.record(Event.Kind.OUTAGE, self.node.name, message, database_now() - gap)
        self._got_through_at = time.monotonic()

    def _failing_loops(self) -> list[LoopFailure]:
        """Time counts only while heartbeats get through: in an outage nothing can make progress."""
        loops, since = self.shared.loops.items(), self.shared.beating_since
        return [failure for loop, status in loops if (failure := status.failure(loop, since))]

    def _log_change(self, failures: list[LoopFailure]) -> None:
        faults = [*filter(None, [self._mismatch]), *(failure["loop"] for failure in failures)]
        if faults != self._logged:
            fault = self._mismatch or describe_failures(failures)
            news = f"is not working: {fault}" if fault else "works again"
            log.warning("%s %s", self.node.name, news)
        self._logged = faults

    def _check_schema(self, latest_migration: int) -> None:
        now = time.monotonic()
        if latest_migration != self._checked_migration or now > self._checked_at + RECHECK_SECONDS:
            self._mismatch = schema_mismatch()
            self.shared.is_outdated = bool(self._mismatch)
            self._checked_migration, self._checked_at = latest_migration, now

    @brief_transaction()
    def _rejoin(self, facts: dict[str, object]) -> None:
        # The row is missing if someone dismissed the node, or an asynchronous standby never had it.
        self.node.expires_at = database_now()
        Node.objects.bulk_create([self.node], ignore_conflicts=True)
        Node.objects.filter(pk=self.node.pk).update(ended_at=None, stopped=False)
        in_one_trip([BEAT], facts)
        since = database_now() - self._silence
        was_restored = Event.objects.filter(kind=Event.Kind.RESTORED, at__gt=since).exists()
        message = f"is back after {'a restore' if was_restored else 'being declared dead'}"
        Event.record(Event.Kind.REJOINED, self.node.name, message, since)
