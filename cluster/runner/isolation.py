"""What a node does with its runs while its heartbeats do not get through.

It can't tell an outage, in which nothing happens anywhere, from a partition, in which the others
declare it dead when its lease ends and may then start its jobs' next runs. So just before both the
lease has ended and such a run is due, it suspends the processes of the run that is in the way.
That is right in both cases: when the database answers again they go on, or are stopped if the other
run has started (`reconcile.py`). A job with `stop_if_isolated` is stopped instead, in any case.
"""

from collections.abc import Iterable

from django.conf import settings

from cluster.runner.claim_timer import ClaimTimer
from cluster.runner.execution import Execution

# Time to notice, and to end a process that ignores SIGTERM, before the lease ends.
ISOLATION_MARGIN = min(1.2, settings.LEASE_SECONDS * 0.4)


def prevent_overlaps(executions: Iterable[Execution], timer: ClaimTimer) -> None:
    """For a node whose lease has less than the margin left."""
    for execution in executions:
        if execution.stops_if_isolated and execution.attempt:  # It has begun.
            execution.abort("its node lost the database (stop_if_isolated)")
        elif timer.seconds_until(execution.rival_at) < ISOLATION_MARGIN:
            execution.suspend()
