"""When each queue is next worth a claim. The node sleeps on its monotonic clock alone."""

import math
import time
from collections import deque
from datetime import UTC, datetime

from cluster.runner.claims import (
    CROWD_HEAD_START,
    HEAD_START,
    SPREAD_SECONDS,
    Agenda,
    Demand,
    Queue,
)

POLL_SECONDS = 1.0
# For this long after a run is due, its turn may yet come to this node.
TURNS_SECONDS = 3.0


class ClaimTimer:
    def __init__(self) -> None:
        self.due: dict[Queue, float] = {}
        self.has_leftovers = False  # Due runs that wait for something other than a free slot.
        self.behind: set[Queue] = set()
        self._crowds: dict[Queue, float] = {}
        self._tried: dict[Queue, float] = {}
        self._offsets: deque[float] = deque(maxlen=4)
        self._offset = time.time() - time.monotonic()

    def seconds_until(self, instant: float) -> float:
        """Never too few: the offset errs towards an earlier time."""
        return instant - self._offset - time.monotonic()

    def database_time(self) -> datetime:
        return datetime.fromtimestamp(time.monotonic() + self._offset, UTC)

    def set(self, agenda: Agenda) -> None:
        # Each reading is old by the time it arrives, so the greatest is the truest.
        self._offsets.append(agenda.clock_offset)
        self._offset = max(self._offsets)
        self.due = {queue: at - self._offset - HEAD_START for queue, at in agenda.next_due.items()}
        self._crowds = agenda.crowds
        for queue, at in agenda.crowds.items():
            if self._tried.get(queue, -math.inf) < (early := at - self._offset - CROWD_HEAD_START):
                self.due[queue] = early
        self.behind &= agenda.last_due.keys()
        self.has_leftovers = bool(agenda.last_due.keys() - self.behind)
        for queue, last_due in agenda.last_due.items():
            tried = self._tried.get(queue, -math.inf)
            waited = tried + self._offset + HEAD_START - last_due
            pause = 0 if waited < 0 else SPREAD_SECONDS if waited < TURNS_SECONDS else POLL_SECONDS
            self.due[queue] = min(self.due.get(queue, math.inf), tried + pause)

    def demand(self, queue: Queue, room: int) -> Demand:
        crowd = self._crowds.get(queue, 0)
        is_near = self.seconds_until(crowd) <= CROWD_HEAD_START
        return Demand(room, out_of_turn=queue in self.behind, reach=crowd if is_near else 0)

    def note_claim(self, queue: Queue, sent: float, was_full: bool) -> None:
        if was_full:
            self.behind.add(queue)
            self._tried.pop(queue, None)
        else:
            self.behind.discard(queue)
            self._tried[queue] = sent
            del self.due[queue]

    def forget_tries(self) -> None:
        """Something has changed, so what could not be claimed before may be now."""
        self._tried.clear()
