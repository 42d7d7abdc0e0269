"""Whether a waiting run may start. The claim, the overdue check and the pages all ask here.

It may when it meets every one of `conditions`, its pool has `FREE_PLACES` and has reached its
`NEXT_TURN`, and a node `suits` it.
"""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum, auto

from django.db.models import Exists, OuterRef, Q, Subquery
from django.db.models.expressions import Combinable
from django.db.models.functions import Now
from django.db.models.lookups import Exact

from jobs.actions.base import APP_LANES, app_lane
from jobs.engine.overdue import AWAITS_ITS_NODE, earlier, same_job
from jobs.models import Cause, Job
from jobs.models.run import IS_RUNNING

FREE_PLACES = """coalesce((
    SELECT CASE WHEN size IS NULL THEN 2147483647 ELSE greatest(0, size - (
        SELECT count(*) FROM jobs_run used WHERE used.state = 'running' AND used.pool = {pool})) END
    FROM jobs_pool named WHERE named.name = {pool}), 0)"""
# For a pool with a rate, the earliest that its next run may start; otherwise NULL.
NEXT_TURN = """(SELECT last_turn_at + spacing * interval '1 s'
    FROM jobs_pool named WHERE named.name = {pool})"""


class Obstacle(StrEnum):
    HELD = auto()
    NOT_DUE = auto()
    NODE_IS_AWAY = auto()
    JOB_IS_RUNNING = auto()
    EARLIER_RUN = auto()
    TOO_LATE = auto()
    EARLIER_MISFIRE = auto()


def conditions(due_by: datetime | Combinable) -> dict[Obstacle, Q]:
    """For each obstacle, what holds for a run that does not have it."""
    may_overlap, is_exclusive = Q(exclusive=False), Q(exclusive=True)
    # A run that began while its job still allowed overlap is in the way too.
    its_job = Job.with_deleted.filter(pk=OuterRef("job")).order_by()
    is_in_the_way = is_exclusive | Q(Exact(Subquery(its_job.values("exclusive")), True))
    return {
        Obstacle.HELD: Q(held=False),
        Obstacle.NOT_DUE: Q(due_at__lte=due_by),
        Obstacle.NODE_IS_AWAY: ~AWAITS_ITS_NODE,
        Obstacle.JOB_IS_RUNNING: may_overlap | Q(~Exists(same_job(IS_RUNNING, is_in_the_way))),
        Obstacle.EARLIER_RUN: may_overlap | Q(~Exists(earlier(due_by, exclusive=True))),
        Obstacle.TOO_LATE: Q(misfire_at=None) | Q(misfire_at__gt=Now()),
        # Slots after one that misfired wait with it, so that the policy judges them together.
        Obstacle.EARLIER_MISFIRE: (
            is_exclusive | ~Q(cause=Cause.CLOCK) | Q(~Exists(earlier(misfire_at__lte=Now())))
        ),
    }


def is_allowed_on(name: str | Combinable) -> Q:
    """Runs that are pinned to the node of this name, list it, or name no node."""
    return Q(pinned_to=name) | Q(Q(nodes=[]) | Q(nodes__contains=[name]), pinned_to="")


def is_for_one_of(apps: Sequence[str]) -> Q:
    """Runs that need no app, or one of these. A claim needs no such check: it is for one lane."""
    return ~Q(lane__startswith=APP_LANES) | Q(lane__in=[*map(app_lane, apps)])


def suits(name: str | Combinable, labels: Sequence[str] | Combinable) -> Q:
    """Runs that a node with this name and these labels may take."""
    return is_allowed_on(name) & Q(labels__contained_by=labels)
