"""The leader judges runs that are due and have not started, by `jobs/engine/overdue.py`."""

from collections.abc import Sequence
from datetime import datetime
from functools import reduce
from operator import or_

from django.db.models import Q, QuerySet

from cluster.database.statements import brief_transaction
from cluster.duties.snapshot import Peer
from jobs.engine import overdue, tasks
from jobs.engine.eligibility import is_allowed_on, suits
from jobs.models import Run


@brief_transaction()
def judge(now: datetime, peers: Sequence[Peer]) -> bool:
    """Whether the planner was handed slots that misfired."""
    late = overdue.due_by(now - overdue.OVERDUE_AFTER)
    tasks.expire(now)
    overdue.replace_running(overdue.due_by(now))
    _explain_stranded(late, [peer for peer in peers if peer.takes_runs])
    overdue.skip_paused(late)
    # A stranded run is judged when a node can take it, so that its whole wait is one stretch.
    rewound = overdue.rewind_misfired(late.filter(reason=""), now)
    overdue.skip_overlapping(late)
    return rewound


def _explain_stranded(late: QuerySet[Run], workers: Sequence[Peer]) -> None:
    """A run is stranded while no available node suits it. Its reason then says what is missing."""
    nothing = Q(pk=0)
    suited = reduce(or_, (suits(worker.name, worker.labels) for worker in workers), nothing)
    allowed = reduce(or_, (is_allowed_on(worker.name) for worker in workers), nothing)
    kinds = late.annotate(is_suited=suited, is_allowed=allowed).values_list(
        "nodes", "labels", "pinned_to", "reason", "is_suited", "is_allowed"
    )
    for nodes, labels, pinned_to, given, is_suited, is_allowed in list(kinds.distinct()):
        names = [pinned_to] if pinned_to else nodes
        reason = "" if is_suited else f"no node can take it: {_lack(names, labels, is_allowed)}"
        if reason != given:
            alike = late.filter(nodes=nodes, labels=labels, pinned_to=pinned_to, reason=given)
            overdue.unclaimed(alike).update(reason=reason)


def _lack(names: Sequence[str], labels: Sequence[str], is_allowed_on_one: bool) -> str:
    if is_allowed_on_one:
        return f"none that is available has the labels {', '.join(labels)}"
    if names:
        return f"it needs {' or '.join(names)}, and none is available"
    return "no worker is available"
