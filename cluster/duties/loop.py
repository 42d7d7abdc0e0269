"""The loop of the duties that runs wait for: any node reaps, and the leader plans and judges."""

import logging
import math
import threading
import time

from cluster.database.deadlines import limit_waits
from cluster.database.statements import (
    RETRY_SECONDS,
    STATEMENT_SECONDS,
    LoggedFailures,
    brief_transaction,
)
from cluster.duties import election, overdue, planner, reaper
from cluster.duties.duty import Duty, every
from cluster.duties.snapshot import Peer, take_snapshot
from cluster.duties.stalled_clients import StalledClients
from cluster.duties.takeovers import notice_takeover
from cluster.models import Event, Node
from cluster.node.health import Loop
from cluster.node.heartbeat import LONGEST_GAP
from cluster.node.shared_state import SharedState
from jobs.engine.tasks import end_unanswered

log = logging.getLogger(__name__)

# Of the time, at most. Judging reads every overdue run, and would slow a backlog further.
JUDGING_SHARE = 0.1
NEXT_PASS = 0.0
# A trigger that was saved a moment ago looks behind too, until the leader has had time to plan it.
HELP_AFTER_SECONDS = 0.5
HELP_AGAIN_SECONDS = 60


class Duties:
    """Each pass takes a snapshot of the cluster, and does the duties that it shows to be due."""

    OF_EVERY_NODE = (Loop.ELECT, Loop.REAP, Loop.LOG_RESTARTS)
    OF_THE_LEADER = (
        *(Loop.JUDGE, Loop.PLAN, Loop.PLAN_TASKS, Loop.END_UNANSWERED),
        *(Loop.REPLAN, Loop.NOTICE_TAKEOVER, Loop.END_STALLED),
    )
    LOOPS = (Loop.SNAPSHOT, *OF_EVERY_NODE, *OF_THE_LEADER)

    me: Peer
    peers: list[Peer]

    def __init__(self, node: Node, shared: SharedState) -> None:
        self.node, self.shared = node, shared
        self.woken = threading.Event()
        self._has_more = False  # The next pass must follow at once.
        self._helps_from = math.inf  # When this node joins in, if planning stays behind.
        self._helping = LoggedFailures("help the leader to plan")
        self._restarts: list[str] = []
        steps = {
            Loop.ELECT: self._elect,
            Loop.REAP: self._reap,
            Loop.LOG_RESTARTS: self._log_restarts,
            Loop.JUDGE: self._judge,
            Loop.PLAN: self._plan,
            Loop.PLAN_TASKS: self._plan_tasks,
            Loop.END_UNANSWERED: self._end_unanswered,
            Loop.REPLAN: every(60, planner.retry_broken),
            Loop.NOTICE_TAKEOVER: every(5, notice_takeover),
            Loop.END_STALLED: every(0.5, StalledClients().end),
        }
        self._duties = {loop: Duty(shared.health(loop), step) for loop, step in steps.items()}

    def run(self) -> None:
        health = self.shared.health(Loop.SNAPSHOT)
        while True:
            self.woken.clear()
            limit_waits(LONGEST_GAP.total_seconds())
            self.peers = []
            with health:
                self.peers = take_snapshot()
            taken_at = time.monotonic()
            pause = RETRY_SECONDS
            if me := next((peer for peer in self.peers if peer.id == self.node.pk), None):
                self.me = me
                pause = self._do_duties()
            elif not health.failing:  # Or its housekeeping would write into a restore under way.
                self.shared.leads = False
            self.woken.wait(taken_at + pause - time.monotonic())

    def _do_duties(self) -> float:
        """The seconds from the snapshot to the next pass."""
        limit_waits(STATEMENT_SECONDS + 1)
        self._has_more, is_help_due = False, self._is_help_due()
        for loop, duty in self._duties.items():
            duty.run_if_due(loop in self.OF_EVERY_NODE or self.shared.leads)
        if is_help_due and not self.shared.leads:
            self._help_to_plan()
        if self._has_more:
            return 0
        # On the half second, when the fewest runs are due; and at the instant a lease ends.
        now = self.me.now
        half_second = 1 - (now.microsecond / 1e6 - 0.5) % 1
        expiries = [(peer.expires_at - now).total_seconds() for peer in self.peers if peer.is_alive]
        return min([half_second, *expiries]) + 0.002

    def _is_help_due(self) -> bool:
        """Planning skips locked triggers, so any number of nodes can share it."""
        me, has_leader = self.me, any(peer.leads and peer.is_working for peer in self.peers)
        now = time.monotonic()
        if not me.planning_is_behind:
            self._helps_from = math.inf
        elif self._helps_from == math.inf:
            self._helps_from = now + HELP_AFTER_SECONDS
        return now >= self._helps_from and has_leader and me.may_lead and not me.backup

    def _help_to_plan(self) -> None:
        """After a failure it stays away. Its locks would make a failing leader's tries succeed."""
        health = self.shared.health(Loop.PLAN)
        health.begin()
        with self._helping:
            self._has_more |= planner.plan_batch()
        health.suspend()
        if self._helping.failing:
            self._helps_from = time.monotonic() + HELP_AGAIN_SECONDS

    def _elect(self) -> float:
        me, leads = self.me, False
        if self.shared.leads and not me.leads:
            log.info("%s no longer leads", me.name)
        try:
            if not (self.shared.is_stopping or me.trouble):
                leads = election.settle(me, self.peers)
            elif me.leads:
                why = me.trouble or "it is stopping"
                election.resign(me.id, me.name, f"gave up the lead: {why}")
        finally:
            self.shared.leads = leads
        return NEXT_PASS

    def _reap(self) -> float:
        # In an outage every lease runs out. So a node declares others dead only once its own
        # heartbeats have got through for a whole lease, which gave them time to send theirs.
        silent = [peer.id for peer in self.peers if not peer.is_alive and self.me.has_been_steady()]
        if silent:
            reaper.declare_dead(silent)
        if silent or self.me.cluster_has_orphans:
            reaper.reap_orphans()
        if self.me.cluster_has_stalled:
            reaper.free_stalled()
        return NEXT_PASS

    def _log_restarts(self) -> float:
        self._restarts += self.shared.restarts.receive()
        while self._restarts:
            with brief_transaction():
                Event.record(Event.Kind.RESTARTED, self.node.name, self._restarts[0])
            del self._restarts[0]
        return NEXT_PASS

    def _judge(self) -> float:
        began = time.monotonic()
        if self.me.cluster_has_overdue and overdue.judge(self.me.now, self.peers):
            self._has_more = True
            return NEXT_PASS
        return min((time.monotonic() - began) / JUDGING_SHARE, STATEMENT_SECONDS)

    def _plan(self) -> float:
        if self.me.cluster_has_unplanned or self._has_more:  # Judging may have handed slots back.
            self._has_more |= planner.plan_batch()
        return NEXT_PASS

    def _plan_tasks(self) -> float:
        if self.me.cluster_has_unplanned_tasks:
            self._has_more |= planner.plan_tasks()
        return NEXT_PASS

    def _end_unanswered(self) -> float:
        if self.me.cluster_has_unanswered:
            with brief_transaction():
                end_unanswered(self.me.now)
        return NEXT_PASS
