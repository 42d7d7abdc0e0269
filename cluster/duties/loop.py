"""What a node does for the cluster: any node reaps, and the leader plans and judges."""

import logging
import threading
import time
from collections.abc import Callable, Sequence

from cluster.database.deadlines import limit_waits
from cluster.database.statements import (
    RETRY_SECONDS,
    STATEMENT_SECONDS,
    LoggedFailures,
    brief_transaction,
)
from cluster.duties import election, planner, reaper
from cluster.duties.overdue import judge
from cluster.duties.snapshot import Peer, look_around
from cluster.duties.takeovers import notice_takeover
from cluster.models import Node
from cluster.monitoring import tallies
from cluster.node.heartbeat import GAP
from cluster.node.shared_state import Phase, SharedState
from jobs.engine.tasks import end_unanswered

log = logging.getLogger(__name__)

# Of the time, at most. Judging reads every overdue run, and would slow a backlog further.
JUDGING_SHARE = 0.1
# The leader's slow work: a step, and the seconds between calls. Each must be brief.
CHORES: list[tuple[Callable[[], object], float]] = [
    (planner.retry_broken, 60),
    (tallies.tally, 10),
    (notice_takeover, 5),
]


class Duties(threading.Thread):
    def __init__(self, node: Node, board: SharedState) -> None:
        super().__init__(name="duties", daemon=True)
        self.node, self.board = node, board
        self.woken = threading.Event()
        self.ended = threading.Event()
        self.leading = self._failed_to_plan = False
        self._may_judge_at = 0.0
        self._attempts: dict[str, LoggedFailures] = {}
        self._chores_due = {chore: 0.0 for chore, _ in CHORES}

    def run(self) -> None:
        while not self.ended.is_set():
            self.woken.clear()
            next_pass = time.monotonic() + RETRY_SECONDS
            with self._trying("look at the cluster"):
                next_pass = self.step()
                # A leader that can't plan is soon unhealthy, and so lets another node try.
                if not self._failed_to_plan:
                    self.board.shared.did_duties_at = time.monotonic()
            self.woken.wait(next_pass - time.monotonic())

    def step(self) -> float:
        """One pass; when the next is due, on the monotonic clock."""
        self._failed_to_plan = False
        limit_waits(GAP.total_seconds())
        peers = look_around()
        looked = time.monotonic()
        limit_waits(STATEMENT_SECONDS + 1)
        if not (me := next((peer for peer in peers if peer.id == self.node.pk), None)):
            return looked + RETRY_SECONDS
        with self._trying("settle the lead"):
            self._settle_lead(me, peers)
        with self._trying("reap"):
            self._reap(me, peers)
        if self.leading and self._lead(me, peers):
            return looked
        # On the half second, when the fewest runs are due; and at the instant a lease ends.
        half_second = 1 - (me.now.microsecond / 1e6 - 0.5) % 1
        expiries = [(peer.expires_at - me.now).total_seconds() for peer in peers if peer.is_alive]
        return looked + min([half_second, *expiries]) + 0.002

    def _settle_lead(self, me: Peer, peers: Sequence[Peer]) -> None:
        if self.leading and not me.leads:
            log.info("%s no longer leads", me.name)
        self.leading = False
        if self.board.phase == Phase.WORKING and not me.trouble:
            self.leading = election.settle(me, peers)
        elif me.leads:
            election.resign(me.id, me.name, f"gave up the lead: {me.trouble or 'it is stopping'}")

    def _reap(self, me: Peer, peers: Sequence[Peer]) -> None:
        # Only a node whose own beats got through may judge, so that an outage kills no one.
        silent = [peer.id for peer in peers if not peer.is_alive] if me.has_been_steady() else []
        if silent:
            reaper.declare_dead(silent)
        if silent or me.sees_orphans:
            reaper.reap_orphans()

    def _lead(self, me: Peer, peers: Sequence[Peer]) -> bool:
        """Whether there is more to do at once."""
        rewound = more = False
        if me.sees_overdue and (began := time.monotonic()) >= self._may_judge_at:
            with self._trying("judge overdue runs"):
                rewound = judge(me.now, peers)
            rest = min((time.monotonic() - began) / JUDGING_SHARE, STATEMENT_SECONDS)
            self._may_judge_at = 0 if rewound else began + rest
        if me.sees_unplanned or rewound:
            with (planning := self._trying("plan")):
                more = planner.plan_batch() or rewound
            self._failed_to_plan = planning.failing
        if me.sees_unplanned_tasks:
            with self._trying("plan tasks"):
                more |= planner.plan_tasks()
        if me.sees_unanswered:
            with self._trying("end runs that got no result"), brief_transaction():
                end_unanswered(me.now)
        for chore, seconds in CHORES:
            if not more and time.monotonic() >= self._chores_due[chore]:
                self._chores_due[chore] = time.monotonic() + seconds
                with self._trying(chore.__name__.replace("_", " ")):
                    chore()
        return more

    def _trying(self, duty: str) -> LoggedFailures:
        return self._attempts.setdefault(duty, LoggedFailures(duty))
