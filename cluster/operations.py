"""What people can do to nodes: drain one, put it back to work, or dismiss one that has gone."""

from django.db import transaction

from cluster.models import IS_ALIVE, Event, Node
from jobs.engine.sql import News, announce
from jobs.exceptions import NotFound, suggestion
from jobs.models import Role
from jobs.operations.access import Actor, audit


@transaction.atomic
def set_draining(actor: Actor, name: str, draining: bool) -> list[Node]:
    """A draining node finishes its runs and takes no more. Every live node of the name is meant."""
    actor.require(Role.OPERATOR)
    alive = Node.objects.filter(IS_ALIVE)
    if not (nodes := list(alive.filter(name=name).select_for_update(no_key=True))):
        hint = suggestion(name, alive.values_list("name", flat=True))
        raise NotFound(f"no live node is called {name!r}{hint}")
    if alive.filter(name=name).exclude(draining=draining).update(draining=draining):
        kind = Event.Kind.DRAINED if draining else Event.Kind.UNDRAINED
        Event.record(kind, name, f"was {kind} by {actor.name}")
        audit([actor.did(kind, f"the node {name}")])
        announce(News.RUNS)
    return nodes


def carry_drain_over(node: Node) -> None:
    """Drain a node that is joining, if its last start was drained and did not stop cleanly.

    That start's row is locked, so a drain or an undrain at this moment is seen here or sees it.
    """
    earlier = Node.objects.filter(name=node.name, pk__lt=node.pk).select_for_update(no_key=True)
    if (last := earlier.order_by("pk").last()) and last.draining and not last.stopped:
        Node.objects.filter(pk=node.pk).update(draining=True)
        Event.record(Event.Kind.DRAINED, node.name, "is still drained, as it did not stop cleanly")


@transaction.atomic
def dismiss(actor: Actor, name: str) -> None:
    """Its runs and events stay. If it was only cut off, it puts its row back when it rejoins."""
    actor.require(Role.OPERATOR)
    # The leader finds a death by the row, so one that it has yet to declare must stay.
    deleted, _ = Node.objects.filter(name=name, ended_at__isnull=False).delete()
    if not deleted:
        raise NotFound(f"no node called {name!r} has stopped or been declared dead")
    audit([actor.did("dismissed", f"the node {name}")])
