"""Stop listing a node that has gone for good."""

from django.db import transaction

from cluster.models import Node
from jobs.access import Actor, audit
from jobs.models import Role
from jobs.problems import NotFound


@transaction.atomic
def dismiss(actor: Actor, name: str) -> None:
    """Its runs and events stay. If it was only cut off, it puts its row back when it rejoins."""
    actor.require(Role.OPERATOR)
    # The leader finds a death by the row, so one that it has yet to declare must stay.
    deleted, _ = Node.objects.filter(name=name, ended_at__isnull=False).delete()
    if not deleted:
        raise NotFound(f"no node called {name!r} has stopped or been declared dead")
    audit([actor.did("dismissed", f"the node {name}")])
