"""One statement that tells a node whether any of its duties is due."""

import json
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple

from django.db.models import BooleanField, Exists, OuterRef
from django.db.models.expressions import RawSQL
from django.db.models.functions import Now

from cluster.database.statements import compiled, in_one_trip
from cluster.duties import planner, reaper
from cluster.models import Leadership, LoopFailure, Node, NodeRole
from cluster.node.heartbeat import LEASE, LONGEST_GAP
from cluster.restores.origin import IS_ORIGINAL
from jobs.engine import reservations
from jobs.engine.overdue import due_by
from jobs.engine.tasks import unanswered


class Peer(NamedTuple):
    """A node that has not ended. From `now` on, the fields are the same for all."""

    id: int
    name: str
    role: str
    backup: bool
    labels: list[str]
    apps: list[str]
    draining: bool
    stopping: bool
    trouble: str
    failing_loops: list[LoopFailure]
    last_heartbeat: datetime
    expires_at: datetime
    steady_since: datetime
    leads: bool
    now: datetime
    cluster_has_unplanned: bool
    planning_is_behind: bool
    cluster_has_overdue: bool
    cluster_has_unplanned_tasks: bool
    cluster_has_unanswered: bool
    cluster_has_orphans: bool
    cluster_has_stalled: bool

    @property
    def is_alive(self) -> bool:
        return self.expires_at > self.now

    @property
    def is_working(self) -> bool:
        return self.is_alive and not self.trouble

    @property
    def may_lead(self) -> bool:
        return self.is_working and self.role != NodeRole.WORKER and not self.stopping

    @property
    def takes_runs(self) -> bool:
        is_worker = self.role != NodeRole.SCHEDULER
        return self.is_working and is_worker and not (self.draining or self.stopping)

    def has_been_steady(self, span: timedelta = LEASE) -> bool:
        return self.now - self.last_heartbeat < LONGEST_GAP and self.now - self.steady_since >= span


@cache
def _statement() -> str:
    # In a copy of the database there are no peers, and so no duties, until it has been paused.
    present = Node.objects.filter(RawSQL(IS_ORIGINAL, [], BooleanField()), ended_at=None)
    return compiled(
        present.annotate(
            leads=Exists(Leadership.objects.filter(holder=OuterRef("pk"))),
            now=Now(),
            cluster_has_unplanned=Exists(planner.unplanned()),
            planning_is_behind=Exists(planner.unplanned(planner.HORIZON - planner.BEHIND)),
            cluster_has_overdue=Exists(due_by(Now() - planner.NOTICED_AFTER)),
            cluster_has_unplanned_tasks=Exists(planner.unplanned_tasks()),
            cluster_has_unanswered=Exists(unanswered(Now())),
            cluster_has_orphans=Exists(reaper.orphans()),
            cluster_has_stalled=Exists(reservations.stalled()),
        ).values_list(*Peer._fields)
    )


def take_snapshot() -> list[Peer]:
    peers = map(Peer._make, in_one_trip([_statement()], {})[0])
    # Outside the ORM, Django has the driver hand over JSON as text.
    return [peer._replace(failing_loops=json.loads(str(peer.failing_loops))) for peer in peers]
