"""When a node claims runs.

A node does not poll for due runs. It reads an *agenda*: for each queue (the runs of one lane and
one pool, or none), the instant of the next run, and that of the latest that is due and waiting. It
reads it again when a hint says that runs were added, after a claim that left it with room, and at
least every `POLL_SECONDS`. From the agenda, this file works out when each queue is next worth a
claim:

    instant - 200 ms   a burst (over `BURST_SIZE` calls) is claimed, as that is slow (`BURST_AHEAD`)
    instant -  20 ms   any other run is claimed by the node that it prefers (`CLAIM_AHEAD`)
    instant -   5 ms   the node marks it as started, until when it is only reserved (`MARK_AHEAD`)
    instant            the node begins it
    instant +  80 ms   any other node may claim it (`TURN_SECONDS` after the preferred one could)

A bare race would go to the same node every time, so each run prefers one: its `ticket`, which goes
up by one with each slot of a trigger, modulo the number of available nodes. A job that lists its
nodes gives each a longer turn, `NAMED_TURN_SECONDS`, in the order of the list.

A claim may leave due runs behind, for one of two reasons:

- It was full. The node has a *backlog*, so it claims again as soon as it has room, and takes runs
  whichever node they prefer.
- They can't start here yet: it is another node's turn, or they wait for a pool or an earlier run.
  The node tries again after each turn while a turn may still come to it, and then at each poll.

A pool with a rate gives out starts at even intervals. Its queue is claimed 20 ms before the next of
them, and the claim takes every start of the coming `RATE_AHEAD`, so that a high rate needs few
claims. Each run is then begun at the start that it was given.

Instants are on the database's clock. The node sleeps on its monotonic clock alone, and converts
with the offset that it saw as it read the agenda.
"""

import math
import time
from collections import deque
from datetime import UTC, datetime

from cluster.runner.store import Agenda, ClaimQueue, Demand

CLAIM_AHEAD = 0.02  # A claim takes a few milliseconds, and so does a mark.
MARK_AHEAD = 0.005
RATE_AHEAD = 3 * CLAIM_AHEAD
UNNOTED_LATENESS = 0.005  # A run that begins later after its turn puts off its pool's next turn.
BURST_SIZE, BURST_AHEAD = 500, 0.2
TURN_SECONDS, NAMED_TURN_SECONDS = 0.1, 0.75
ALL_TURNS_SECONDS = 4 * NAMED_TURN_SECONDS  # The fifth node of a list waits for a poll.
POLL_SECONDS = 1.0
# Where no hint arrives, a job's first-choice node must find a new run within its turn.
UNHINTED_POLL_SECONDS = NAMED_TURN_SECONDS / 2


class ClaimTimer:
    def __init__(self) -> None:
        self.claim_at: dict[ClaimQueue, float] = {}  # On the monotonic clock.
        self.backlogs: set[ClaimQueue] = set()
        self.has_blocked_runs = False  # Due runs wait for something other than room here.
        self._bursts: dict[ClaimQueue, float] = {}
        self._tried_at: dict[ClaimQueue, float] = {}  # Of the last claim, unless it was full.
        self._offsets: deque[float] = deque(maxlen=4)
        self._offset = time.time() - time.monotonic()

    def seconds_until(self, instant: float) -> float:
        """Never too few, so no run starts early: the offset errs towards an earlier time."""
        return instant - self._offset - time.monotonic()

    def database_time(self) -> datetime:
        return datetime.fromtimestamp(time.monotonic() + self._offset, UTC)

    def set(self, agenda: Agenda) -> None:
        # Each reading is old by the time it arrives, so the greatest is the truest.
        self._offsets.append(agenda.clock_offset)
        self._offset = max(self._offsets)
        self._bursts = agenda.bursts
        self.backlogs &= agenda.last_due.keys()
        self.has_blocked_runs = bool(agenda.last_due.keys() - self.backlogs)
        self.claim_at = {
            queue: min(self._for_next_run(queue, agenda), self._for_due_runs(queue, agenda))
            for queue in agenda.next_due | agenda.last_due
        }

    def _for_next_run(self, queue: ClaimQueue, agenda: Agenda) -> float:
        instant = agenda.next_due.get(queue, math.inf) - self._offset
        is_untried = self._tried_at.get(queue, -math.inf) < instant - BURST_AHEAD
        return instant - (BURST_AHEAD if queue in agenda.bursts and is_untried else CLAIM_AHEAD)

    def _for_due_runs(self, queue: ClaimQueue, agenda: Agenda) -> float:
        if queue not in agenda.last_due:
            return math.inf
        tried_at = self._tried_at.get(queue, -math.inf)
        claimable_since = agenda.last_due[queue] - self._offset - CLAIM_AHEAD
        if tried_at < claimable_since:
            return claimable_since
        may_get_a_turn = tried_at < claimable_since + ALL_TURNS_SECONDS
        return tried_at + (TURN_SECONDS if may_get_a_turn else POLL_SECONDS)

    def demand(self, queue: ClaimQueue, room: int) -> Demand:
        burst = self._bursts.get(queue, 0)
        is_near = self.seconds_until(burst) <= BURST_AHEAD
        return Demand(room, out_of_turn=queue in self.backlogs, also_due_by=burst if is_near else 0)

    def note_claim(self, queue: ClaimQueue, sent_at: float, was_full: bool) -> None:
        if was_full:
            self.backlogs.add(queue)
            self._tried_at.pop(queue, None)
        else:
            self.backlogs.discard(queue)
            self._tried_at[queue] = sent_at
            del self.claim_at[queue]

    def forget_tries(self) -> None:
        """Something has changed, so what could not be claimed before may be now."""
        self._tried_at.clear()
