"""Who may use a connection, and what does."""

from collections.abc import Collection
from functools import reduce
from operator import or_
from typing import Any

from django.db.models import OuterRef, Q, QuerySet, Subquery, TextField
from django.db.models.fields.json import KT
from django.db.models.functions import Coalesce

from jobs.models import Connection, Job, Role, Task
from jobs.operations.access import Actor

MESSAGES = "RabbitMQ"  # The interface of an actor that is a message.


def may_use(actor: Actor, connection: Connection, group: str) -> bool:
    if actor.interface == MESSAGES and not connection.definition.get("messages"):
        return False
    return actor.may(Role.ADMIN, group) or group in connection.definition.get("groups", ())


def visible_connections(actor: Actor) -> QuerySet[Connection]:
    if actor.may(Role.VIEWER) or any(role == Role.ADMIN for role, _ in actor.grants):
        return Connection.objects.all()
    groups = [group for _, group in actor.grants]
    return Connection.objects.filter(definition__groups__has_any_keys=groups)


def connections_in(*definitions: dict[str, Any]) -> QuerySet[Connection]:
    """Those that these jobs or tasks call through, even if the rest can't be read."""
    steps = [step for each in definitions for step in each.get("steps") or [each]]
    calls = [each.get("http") or each.get("remote_method") or {} for each in steps]
    return Connection.objects.filter(name__in={call.get("connection", "") for call in calls})


def _through(names: Collection[str]) -> Q:
    return Q(definition__http__connection__in=names) | Q(
        definition__remote_method__connection__in=names
    )


def jobs_using(names: Collection[str]) -> QuerySet[Job]:
    steps = [{kind: {"connection": name}} for name in names for kind in ("http", "remote_method")]
    in_steps = (Q(definition__steps__contains=[step]) for step in steps)
    return Job.objects.filter(reduce(or_, in_steps, _through(names)))


def with_pool_used(jobs: QuerySet[Job]) -> QuerySet[Any]:
    """As `used`: the pool of each job's connection, or else its own."""
    names = (KT(f"definition__{kind}__connection") for kind in ("http", "remote_method"))
    its = Connection.objects.filter(name=OuterRef("through")).values(pool=KT("definition__pool"))
    return jobs.annotate(through=Coalesce(*names, output_field=TextField())).annotate(
        used=Coalesce(Subquery(its), "pool", output_field=TextField())
    )


def waiting_tasks_using(names: Collection[str]) -> QuerySet[Task]:
    return Task.objects.filter(_through(names), outcome="")
