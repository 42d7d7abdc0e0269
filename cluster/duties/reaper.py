"""Declaring silent nodes dead, and settling the runs that have no live owner."""

from collections import Counter
from collections.abc import Iterable

from django.db.models import QuerySet
from django.db.models.functions import Now

from cluster.database.statements import brief_transaction
from cluster.models import IS_ALIVE, Event, Node
from jobs.engine import reservations
from jobs.engine.finishing import finish, lock_for_finishing
from jobs.engine.results import Result
from jobs.engine.sql import database_now
from jobs.models import Run, State
from jobs.models.run import IS_RUNNING

NODE_DIED = "its node died"
FOUND_GONE = "died before its latest start, which found its processes gone"


@brief_transaction()
def declare_dead(node_ids: Iterable[int], is_proven: bool = False) -> None:
    silent = Node.objects.filter(pk__in=node_ids, ended_at=None, expires_at__lte=Now())
    for node in silent.select_for_update(skip_locked=True, no_key=True):
        silence = round((node.expires_at - node.last_heartbeat).total_seconds(), 1)
        Node.objects.filter(pk=node.pk).update(ended_at=Now())
        is_back = Node.objects.filter(IS_ALIVE, name=node.name, pk__gt=node.pk).exists()
        verdict = "died before its latest start" if is_back else "is dead"
        message = FOUND_GONE if is_proven else f"{verdict}: no heartbeat for {silence:g} s"
        Event.record(Event.Kind.DIED, node.name, message, since=node.last_heartbeat)


def orphans() -> QuerySet[Run]:
    present = Node.objects.filter(ended_at=None).values("pk")
    return Run.objects.filter(IS_RUNNING, owner__isnull=False).exclude(owner__in=present)


@brief_transaction()
def reap_orphans() -> None:
    for name, count in Counter(settle(orphans(), NODE_DIED)).items():
        Event.record(Event.Kind.RUNS_LOST, name, f"lost {count} run{'s' * (count != 1)}")


@brief_transaction()
def free_stalled() -> None:
    """What a node has reserved and not started need not wait until it is declared dead."""
    reservations.put_back_reserved(reservations.stalled(), skip_locked=True)


def settle(abandoned: QuerySet[Run], reason: str) -> list[str]:
    """Put back those that never started, and end the rest; the node of each that it ended.

    One that is behind a lock is left for the next call.
    """
    ids = set(abandoned.select_for_update(skip_locked=True).values_list("pk", flat=True))
    reservations.put_back(reservations.reserved(Run.objects.filter(pk__in=ids)))
    ids = set(Run.objects.filter(IS_RUNNING, pk__in=ids).values_list("pk", flat=True))
    started = Run.objects.filter(pk__in=ids - lock_for_finishing(ids))
    rows = list(started.values_list("pk", "owner", "node", "stop_request"))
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
            stop_request or reason,
        )
        for pk, owner, _, stop_request in rows
    ])  # fmt: skip
    return [node for _, _, node, _ in rows]
