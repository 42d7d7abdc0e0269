"""RabbitMQ as the live nodes see it."""

from datetime import datetime, timedelta
from typing import NamedTuple

from cluster.consumer.models import BrokerLink, DeadLetter, Inbox
from cluster.models import IS_ALIVE, Node
from jobs.models import Role
from jobs.operations.access import Actor

UNREAD_AFTER = timedelta(seconds=15)  # A queue's reader reports every second.
HIDDEN_AFTER = timedelta(days=1)  # By then the queue has been renamed or switched off.


class Broker(NamedTuple):
    links: list[BrokerLink]
    failing: list[BrokerLink]
    queues: list[tuple[Inbox, bool]]  # With whether it is being read.
    latest_refusal: DeadLetter | None

    @property
    def dead(self) -> int:
        return sum(inbox.dead for inbox, _ in self.queues)


def broker(actor: Actor, now: datetime) -> Broker | None:
    """None if no live node is set up to use RabbitMQ."""
    of_live_nodes = BrokerLink.objects.filter(node__in=Node.objects.filter(IS_ALIVE))
    if not (links := list(of_live_nodes.select_related("node").order_by("node__name"))):
        return None
    connected = {link.node.name for link in links if not link.error}
    queues = [
        (inbox, inbox.reader in connected and inbox.seen_at > now - UNREAD_AFTER)
        for inbox in Inbox.objects.filter(seen_at__gt=now - HIDDEN_AFTER)
    ]
    refusal = DeadLetter.objects.defer("body").first() if actor.may(Role.VIEWER) else None
    return Broker(links, [link for link in links if link.error], queues, refusal)
