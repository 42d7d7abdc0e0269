"""Declaring silent nodes dead, and settling the runs that have no live owner."""

from collections import Counter
from collections.abc import Iterable

from django.db.models import QuerySet
from django.db.models.functions import Now

from cluster.database.statements import brief_transaction
from cluster.models import IS_ALIVE, Event, Node
from jobs.engine.finishing import Result, finish
from jobs.engine.sql import database_now
from jobs.models import Run, State
from jobs.models.run import IS_RUNNING

NODE_DIED = "its node died"


@brief_transaction()
def declare_dead(node_ids: Iterable[int]) -> None:
    silent = Node.objects.filter(pk__in=node_ids, ended_at=None, expires_at__lte=Now())
    for node in silent.select_for_update(skip_locked=True, no_key=True):
        silence = (node.expires_at - node.last_heartbeat).total_seconds()
        Node.objects.filter(pk=node.pk).update(ended_at=Now())
        is_back = Node.objects.filter(IS_ALIVE, name=node.name, pk__gt=node.pk).exists()
        verdict = "died before its latest start" if is_back else "is dead"
        Event.record(
            Event.Kind.DIED, node.name, f"{verdict}: no heartbeat for {round(silence, 1):g} s"
        )


def orphans() -> QuerySet[Run]:
    present = Node.objects.filter(ended_at=None).values("pk")
    return Run.objects.filter(IS_RUNNING, owner__isnull=False).exclude(owner__in=present)


@brief_transaction()
def reap_orphans() -> None:
    locked = orphans().select_for_update(skip_locked=True)
    rows = list(locked.values_list("pk", "owner", "node", "stop_request"))
    now = database_now()
    # The run ended when its node did, which after an outage of the whole cluster is long ago.
    ends = dict(
        Node.objects.filter(pk__in={row[1] or 0 for row in rows}).values_list("pk", "expires_at")
    )
    finish([
        Result(
            pk,
            owner,
            State.CANCELLED if stop_request else State.LOST,
            min(now, ends.get(owner or 0, now)),
            stop_request or NODE_DIED,
        )
        for pk, owner, _, stop_request in rows
    ])  # fmt: skip
    for name, count in Counter(row[2] for row in rows).items():
        Event.record(Event.Kind.RUNS_LOST, name, f"lost {count} run{'s' * (count != 1)}")
