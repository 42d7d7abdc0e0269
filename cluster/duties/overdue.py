"""The leader judges runs that are due and have not started, by `jobs/engine/overdue.py`."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import reduce
from operator import or_
from typing import NamedTuple

from django.db.models import Min, Q, QuerySet

from cluster.database.statements import brief_transaction
from cluster.duties.snapshot import Peer
from cluster.models import Node
from jobs.actions.base import app_of
from jobs.engine import lines, overdue, overlap, tasks
from jobs.engine.eligibility import is_allowed_on, is_for_one_of, suits
from jobs.engine.finishing import finish, lock_for_finishing
from jobs.engine.results import Result
from jobs.models import Cause, Run, State
from jobs.models.run import IS_A_CHILD, IS_RUNNING

RESULTS_ARRIVE = timedelta(seconds=2)
WAIT_FOR_NODE = timedelta(days=1)  # For a run that is pinned to it.
ITEM_WAITS_FOR_NODE = timedelta(seconds=10)  # Its workflow waits too. This covers a restart.
MOST_GIVEN_UP = 1000
ALIKE = ("lane", "nodes", "labels", "pinned_to", "reason")


class Kind(NamedTuple):
    """Due runs that are alike. One reading of them all shows which steps have anything to do."""

    lane: str
    nodes: list[str]
    labels: list[str]
    pinned_to: str
    reason: str
    cause: str
    exclusive: bool
    parked: bool
    sample: int
    oldest: datetime
    deadline: datetime | None


@brief_transaction()
def judge(now: datetime, peers: Sequence[Peer]) -> bool:
    """Whether the planner was handed slots that misfired."""
    due, late_by = overdue.due_by(now), now - overdue.OVERDUE_AFTER
    kinds = _kinds_of(due)
    late, late_kinds = overdue.due_by(late_by), [kind for kind in kinds if kind.oldest <= late_by]
    if any(kind.deadline and kind.deadline <= now and kind.cause != Cause.CLOCK for kind in kinds):
        tasks.expire(now)
    if late_kinds:
        _explain_stranded(late, late_kinds, [peer for peer in peers if peer.takes_runs])
    if pinned := [kind for kind in late_kinds if kind.pinned_to]:
        _give_up_pinned(_since(late, pinned), now)
    slots = [kind for kind in late_kinds if kind.cause in (Cause.CLOCK, Cause.CATCH_UP)]
    rewound = bool(slots) and _judge_slots(_since(late, slots), now, peers)
    if new := [kind for kind in kinds if kind.exclusive and kind.cause in overlap.MAY_REPLACE]:
        overlap.replace_running(_since(due, new))
    if lined_up := [k for k in late_kinds if k.parked or (k.exclusive and k.cause in lines.CAUSES)]:
        lines.sort_out(_since(late, lined_up))
    return rewound


def _kinds_of(due: QuerySet[Run]) -> list[Kind]:
    alike = due.values(*ALIKE, "cause", "exclusive", "parked")
    facts = alike.annotate(sample=Min("pk"), oldest=Min("due_at"), deadline=Min("misfire_at"))
    return [Kind(**kind) for kind in facts]


def _since(due: QuerySet[Run], kinds: Sequence[Kind]) -> QuerySet[Run]:
    """It has all of these kinds, and spares a step the reading of an older backlog."""
    return due.filter(due_at__gte=min(kind.oldest for kind in kinds))


def _judge_slots(late: QuerySet[Run], now: datetime, peers: Sequence[Peer]) -> bool:
    overdue.skip_paused(late)
    # A stranded run is judged when a node can take it, so that its whole wait is one stretch.
    rewound = overdue.rewind_misfired(late.filter(reason=""), now)
    # Just after an outage, a run may have ended long ago with its result still on the way. The
    # slots behind it are judged when it ends, or when its node has had time to say so.
    steady = [peer.id for peer in peers if peer.is_alive and peer.has_been_steady(RESULTS_ARRIVE)]
    in_doubt = Run.objects.filter(IS_RUNNING, owner__isnull=False).exclude(owner__in=steady)
    overlap.skip_overlapping(late.exclude(job__in=in_doubt.values("job")))
    return rewound


def _explain_stranded(late: QuerySet[Run], kinds: Sequence[Kind], workers: Sequence[Peer]) -> None:
    """A run is stranded while no available node suits it. Its reason then says what is missing."""
    nothing = Q(pk=0)
    labelled = [suits(worker.name, worker.labels) for worker in workers]
    equipped = [one & is_for_one_of(w.apps) for one, w in zip(labelled, workers, strict=True)]
    samples = Run.objects.filter(pk__in=[kind.sample for kind in kinds], state=State.WAITING)
    judged = samples.annotate(
        is_suited=reduce(or_, equipped, nothing),
        has_labels=reduce(or_, labelled, nothing),
        is_allowed=reduce(or_, (is_allowed_on(worker.name) for worker in workers), nothing),
    ).values_list(*ALIKE, "is_suited", "has_labels", "is_allowed")
    for *kind, is_suited, has_labels, is_allowed in list(judged.distinct()):
        lane, nodes, labels, pinned_to, given = kind
        lack = _lack([pinned_to] if pinned_to else nodes, labels, is_allowed)
        lack = f"none that is available has the app {app_of(lane)}" if has_labels else lack
        if (reason := "" if is_suited else f"no node can take it: {lack}") != given:
            alike = late.filter(**dict(zip(ALIKE, kind, strict=True)))
            changes: dict[str, object] = {"reason": reason}
            if pinned_to and not reason:
                changes["misfire_at"] = None
            overdue.unclaimed(alike).update(**changes)


def _give_up_pinned(late: QuerySet[Run], now: datetime) -> None:
    """A run waits a day for the node that it is pinned to, and not at all for a dismissed one."""
    pinned = late.exclude(pinned_to="")
    away = pinned.filter(overdue.AWAITS_ITS_NODE)
    for which, wait in ((IS_A_CHILD, ITEM_WAITS_FOR_NODE), (~IS_A_CHILD, WAIT_FOR_NODE)):
        overdue.unclaimed(away.filter(which, misfire_at=None)).update(misfire_at=now + wait)
    is_dismissed = overdue.AWAITS_ITS_NODE & ~Q(pinned_to__in=Node.objects.values("name"))
    hopeless = pinned.filter(Q(misfire_at__lte=now) | is_dismissed)
    rows = hopeless.select_for_update(skip_locked=True).values_list("pk", "pinned_to")
    ends = dict(rows[:MOST_GIVEN_UP])
    must_wait = lock_for_finishing(ends)
    finish([
        Result(pk, None, State.MISSED, now, f"it had to run on {name}, which never took it")
        for pk, name in ends.items()
        if pk not in must_wait
    ])  # fmt: skip


def _lack(names: Sequence[str], labels: Sequence[str], is_allowed_on_one: bool) -> str:
    if is_allowed_on_one:
        return f"none that is available has the labels {', '.join(labels)}"
    if names:
        return f"it needs {' or '.join(names)}, and none is available"
    return "no worker is available"
