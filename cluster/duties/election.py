"""Who leads.

The lease says whose duty it is to plan, and nothing is unsafe if two nodes briefly think it theirs.
It is free when its holder's heartbeat has expired or reports trouble, and goes to whoever locks it
first. A backup takes it only when no main scheduler is alive, and gives it up when one has stayed
up for a while. Runs are planned far enough ahead that no change of leader makes one late.
"""

from collections.abc import Sequence

from django.db.models.functions import Now

from cluster.database.statements import brief_transaction
from cluster.duties.snapshot import Peer
from cluster.models import IS_ALIVE, Event, Leadership, Node, NodeRole
from cluster.node.heartbeat import LEASE
from jobs.engine.sql import News, announce

PROBATION = 2 * LEASE  # A main scheduler that keeps crashing does not get the lead back.


def settle(me: Peer, peers: Sequence[Peer]) -> bool:
    """Take or give up the lead if it is time to; whether this node leads."""
    mains = [peer for peer in peers if peer.may_lead and not peer.backup]
    if me.leads:
        if me.backup and (main := next((m for m in mains if m.has_been_steady(PROBATION)), None)):
            resign(me.id, me.name, f"handed the lead back, as {main.name} has stayed up")
            return False
        return True
    if not me.may_lead or any(peer.leads and peer.is_working for peer in peers):
        return False
    # Just after an outage every heartbeat has expired, and the mains may be about to beat again.
    absent_mains = any(not peer.backup and peer.role != NodeRole.WORKER for peer in peers)
    if me.backup and (mains or (absent_mains and not me.has_been_steady())):
        return False
    return _take(me)


@brief_transaction()
def _take(me: Peer) -> bool:
    leadership, _ = Leadership.objects.select_for_update().get_or_create(pk=1)
    if leadership.holder:
        if Node.objects.filter(IS_ALIVE, trouble="", pk=leadership.holder.pk).exists():
            return False
        why = leadership.holder.trouble or "it fell silent"
        Event.record(Event.Kind.LOST_LEAD, leadership.holder.name, f"lost the lead: {why}")
    Leadership.objects.update(holder=me.id, since=Now())
    Event.record(Event.Kind.TOOK_LEAD, me.name, "took the lead")
    return True


@brief_transaction()
def resign(node_id: int, name: str, why: str) -> None:
    if Leadership.objects.filter(holder=node_id).update(holder=None, since=Now()):
        Event.record(Event.Kind.LOST_LEAD, name, why)
        announce(News.TRIGGERS)
