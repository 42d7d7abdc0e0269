"""RabbitMQ as the live nodes see it, and the messages that they have refused."""

from datetime import timedelta
from typing import NamedTuple

from django.http import HttpResponse

from cluster.consumer.models import BrokerLink, DeadLetter, Inbox
from cluster.models import IS_ALIVE, Node
from jobs.api.paging import Paging, page_of
from jobs.models import Role
from jobs.pages.context import Context, page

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


def broker(context: Context) -> Broker | None:
    """None if no live node is set up to use RabbitMQ."""
    of_live_nodes = BrokerLink.objects.filter(node__in=Node.objects.filter(IS_ALIVE))
    if not (links := list(of_live_nodes.select_related("node").order_by("node__name"))):
        return None
    connected = {link.node.name for link in links if not link.error}
    queues = [
        (inbox, inbox.reader in connected and inbox.seen_at > context.now - UNREAD_AFTER)
        for inbox in Inbox.objects.filter(seen_at__gt=context.now - HIDDEN_AFTER)
    ]
    refusal = DeadLetter.objects.defer("body").first() if context.actor.may(Role.VIEWER) else None
    return Broker(links, [link for link in links if link.error], queues, refusal)


@page
def dead_letters(context: Context) -> HttpResponse:
    context.actor.require(Role.VIEWER)  # In every group: a malformed message belongs to none.
    paging = Paging(limit=50, cursor=context.query.get("cursor", "")[:4000])
    letters = page_of(DeadLetter.objects.all(), paging, ["-id"], list)
    return context.show("cluster/dead_letters.html", page=letters)
