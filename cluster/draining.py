"""Take a node out of work without stopping it, and put it back."""

from django.db import transaction

from cluster.models import IS_ALIVE, Event, Node
from jobs.access import Actor, audit
from jobs.engine.sql import News, announce
from jobs.models import Role
from jobs.problems import NotFound, suggestion


@transaction.atomic
def set_draining(actor: Actor, name: str, draining: bool) -> list[Node]:
    """A draining node finishes its runs and takes no more. Every live node of the name is meant."""
    actor.require(Role.OPERATOR)
    alive = Node.objects.filter(IS_ALIVE)
    if not (nodes := list(alive.filter(name=name))):
        hint = suggestion(name, alive.values_list("name", flat=True))
        raise NotFound(f"no live node is called {name!r}{hint}")
    if alive.filter(name=name).exclude(draining=draining).update(draining=draining):
        kind = Event.Kind.DRAINED if draining else Event.Kind.UNDRAINED
        Event.record(kind, name, f"was {kind} by {actor.name}")
        audit([actor.did(kind, f"the node {name}")])
        announce(News.RUNS)
    return nodes
