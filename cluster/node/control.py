"""The process that keeps a node in the cluster: it joins, sends heartbeats, and does the duties."""

import time

from django.db import connection
from django.db.models.functions import Now

from cluster.database.deadlines import limit_waits
from cluster.database.statements import RETRY_SECONDS, LoggedFailures, brief_transaction
from cluster.duties import election
from cluster.duties.loop import Duties
from cluster.models import Event, Node
from cluster.node.health import Loop
from cluster.node.heartbeat import LEASE, LONGEST_GAP, Heartbeat
from cluster.node.listener import Listener
from cluster.node.predecessors import settle_predecessors
from cluster.node.shared_state import Part, Phase, SharedState
from cluster.node.threads import run_threads
from cluster.operations import carry_drain_over
from jobs.engine.sql import News, database_now

LOOPS = (Loop.HEARTBEAT, Loop.LISTEN, *Duties.LOOPS)
LEAVING_SECONDS = 5


def main(node: Node, shared: SharedState) -> None:
    limit_waits(LONGEST_GAP.total_seconds())
    if not (shared.node_id or _join(node, shared)):
        shared.has_left = True
        return
    connection.close()  # This thread needs none until the node stops.
    duties = Duties(node, shared)
    reactions = {News.RUNS: shared.wake_pipe.send, News.TRIGGERS: duties.woken.set}

    def beat_then_leave() -> None:
        Heartbeat(node, shared).run(Listener(shared, reactions))
        _leave(node, shared)
        shared.has_left = True

    loops = (beat_then_leave, duties.run)
    run_threads(Part.CONTROL, node, shared, loops, until=lambda: shared.has_left)


def _join(node: Node, shared: SharedState) -> bool:
    settle_predecessors(node.name)
    failures = LoggedFailures("join the cluster")
    while shared.phase == Phase.WORKING:
        shared.pulse(Part.CONTROL)
        with failures:
            with brief_transaction():
                node.pk, node.expires_at = None, database_now() + LEASE
                node.save()
                Event.record(Event.Kind.JOINED, node.name, f"joined from {node.host}")
                carry_drain_over(node)
            shared.node_id = node.pk
            return True
        time.sleep(RETRY_SECONDS)
    return False


def _leave(node: Node, shared: SharedState) -> None:
    """A stop that is not recorded is taken for a death, so one broken connection is no excuse."""
    failures = LoggedFailures("record the stop")
    deadline = time.monotonic() + min(shared.lease_left, LEAVING_SECONDS)
    while True:
        with failures:
            _record_stop(node)
        if not failures.failing or time.monotonic() + RETRY_SECONDS > deadline:
            return
        time.sleep(RETRY_SECONDS)


def _record_stop(node: Node) -> None:
    election.resign(node.pk, node.name, "gave up the lead: it is stopping")
    with brief_transaction():
        if Node.objects.filter(pk=node.pk, stopped=False).update(ended_at=Now(), stopped=True):
            Event.record(Event.Kind.STOPPED, node.name, "stopped")
