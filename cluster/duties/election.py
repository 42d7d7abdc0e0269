"""Who leads.

One row, `Leadership`, names the node whose duty it is to plan, judge, prune and alert. It has no
timer of its own, and lasts as long as its holder's lease. Every node checks it in each pass, and
at the instant that any lease ends. It is free when its holder is silent or can't work, and goes to
whoever locks the row first and finds that still true.

Two preferences apply. A node with a failing loop yields to one without, but keeps the lead when all
are failing, since its other duties still need doing. And a backup takes the lead only when no main
scheduler can, and hands it back once one has stayed up for a while.

The lead only saves work: every duty locks what it changes, so nothing is unsafe if two nodes
briefly think it theirs. Runs are planned far enough ahead that no change of leader makes one late.
"""

from collections.abc import Sequence

from django.db.models.functions import Now

from cluster.database.statements import brief_transaction
from cluster.duties.snapshot import Peer
from cluster.models import IS_ALIVE, Event, Leadership, Node, NodeRole, describe_failures
from cluster.node.heartbeat import LEASE
from jobs.engine.sql import News, announce

PROBATION = 2 * LEASE  # A main scheduler that keeps crashing does not get the lead back.


def settle(me: Peer, peers: Sequence[Peer]) -> bool:
    """Take or give up the lead if it is time to; whether this node leads."""
    candidates = [peer for peer in peers if peer.may_lead]
    candidates = [peer for peer in candidates if not peer.failing_loops] or candidates
    mains = [peer for peer in candidates if not peer.backup]
    if me.leads:
        if me.backup and (main := next((m for m in mains if m.has_been_steady(PROBATION)), None)):
            resign(me.id, me.name, f"handed the lead back, as {main.name} has stayed up")
            return False
        return True
    if me not in candidates or any(_keeps_lead(peer, me) for peer in peers):
        return False
    # Just after an outage every lease has run out, and the mains may be about to renew theirs.
    absent_mains = any(not peer.backup and peer.role != NodeRole.WORKER for peer in peers)
    if me.backup and (mains or (absent_mains and not me.has_been_steady())):
        return False
    return _take(me)


def _keeps_lead(peer: Peer, rival: Peer) -> bool:
    return peer.leads and peer.is_alive and not _why_yield(peer, rival)


def _why_yield(holder: Node | Peer, rival: Peer) -> str:
    return holder.trouble or (
        "" if rival.failing_loops else describe_failures(holder.failing_loops)
    )


@brief_transaction()
def _take(me: Peer) -> bool:
    leadership, _ = Leadership.objects.select_for_update().get_or_create(pk=1)
    if holder := leadership.holder:
        is_alive = Node.objects.filter(IS_ALIVE, pk=holder.pk).exists()
        if not (why := _why_yield(holder, me) if is_alive else "it fell silent"):
            return False
        Event.record(Event.Kind.LOST_LEAD, holder.name, f"lost the lead: {why}")
    Leadership.objects.update(holder=me.id, since=Now())
    Event.record(Event.Kind.TOOK_LEAD, me.name, "took the lead")
    return True


@brief_transaction()
def resign(node_id: int, name: str, why: str) -> None:
    if Leadership.objects.filter(holder=node_id).update(holder=None, since=Now()):
        Event.record(Event.Kind.LOST_LEAD, name, why)
        announce(News.TRIGGERS)
