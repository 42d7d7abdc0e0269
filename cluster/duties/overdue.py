"""The leader's look at runs that are due and have not started."""

from collections.abc import Sequence
from datetime import datetime

from django.db.models import QuerySet

from cluster.database.statements import brief_transaction
from cluster.duties.snapshot import Peer
from jobs.engine import overdue, tasks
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
    demands = list(late.values_list("nodes", "labels", "pinned_to", "reason").distinct())
    for nodes, labels, pinned_to, given in demands:
        reason = why_stranded([pinned_to] if pinned_to else nodes, labels, workers)
        if reason != given:
            alike = late.filter(nodes=nodes, labels=labels, pinned_to=pinned_to, reason=given)
            overdue.unclaimed(alike).update(reason=reason)


def why_stranded(names: Sequence[str], labels: Sequence[str], workers: Sequence[Peer]) -> str:
    named = [worker for worker in workers if not names or worker.name in names]
    if any(set(labels) <= set(worker.labels) for worker in named):
        return ""
    if named:
        return f"no node can take it: none that is available has the labels {', '.join(labels)}"
    if names:
        return f"no node can take it: it needs {' or '.join(names)}, and none is available"
    return "no node can take it: no worker is available"
