"""Health means progress: each loop of a node notes how its tries go, in shared memory.

The heartbeat reports a loop that has failed or hung for `STALLED_SECONDS`, by name and with the
cause. If that goes on, the supervisor replaces the process that the loop runs in.
"""

import ctypes
import time
from enum import StrEnum

from cluster.database.statements import STATEMENT_SECONDS, LoggedFailures
from cluster.models import LoopFailure

STALLED_SECONDS = STATEMENT_SECONDS + 2  # One slow statement is not a stall.


class Loop(StrEnum):
    """Each value completes "it has not been able to"."""

    SUPERVISE = "supervise its processes"
    HEARTBEAT = "write the heartbeat"
    LISTEN = "listen for news"
    SNAPSHOT = "look at the cluster"
    ELECT = "settle who leads"
    REAP = "reap the runs of dead nodes"
    JUDGE = "judge overdue runs"
    PLAN = "plan runs"
    PLAN_TASKS = "plan tasks"
    REPLAN = "plan broken triggers again"
    END_UNANSWERED = "end runs that got no result"
    NOTICE_TAKEOVER = "check which database server it is on"
    END_STALLED = "end the transactions of frozen processes"
    LOG_RESTARTS = "record its restarts"
    WATCH = "look for trouble to alert about"
    NOTIFY = "send alerts"
    FORGET = "forget acknowledged trouble that has ended"
    NOTE_STANDBYS = "count the database's standbys"
    RECORD_PAUSES = "record paused slots"
    TALLY = "count finished runs"
    PRUNE = "prune old runs"
    PRUNE_MARKS = "prune the marks of started runs"
    TIDY = "prune old records"
    CONSUME = "take messages"
    CLAIM = "claim runs"
    RECORD = "record results"


class LoopStatus(ctypes.Structure):
    """The loop writes it, or the supervisor once its process has ended.

    Times are on the monotonic clock, and 0 means that it is not trying, or not failing.
    """

    trying_since: float
    failing_since: float
    error_type: bytes
    cause: bytes
    _fields_ = (
        ("trying_since", ctypes.c_double),
        ("failing_since", ctypes.c_double),
        ("error_type", ctypes.c_char * 64),
        ("cause", ctypes.c_char * 300),
    )

    def note_failure(self, error_type: str, cause: str) -> None:
        self.error_type = error_type.encode()[:63]
        self.cause = cause.replace("\0", "").encode(errors="replace")[:299]
        self.failing_since = self.failing_since or self.trying_since or time.monotonic()
        self.trying_since = 0

    def note_success(self) -> None:
        self.failing_since = self.trying_since = 0

    def failure(self, loop: Loop, counted_from: float) -> LoopFailure | None:
        """What to report, if the loop has had no success for too long since `counted_from`."""
        since, now = self.failing_since or self.trying_since, time.monotonic()
        if not since or now - max(since, counted_from) < STALLED_SECONDS:
            return None
        error_type, cause = (text.decode(errors="ignore") for text in (self.error_type, self.cause))
        if not self.failing_since:
            error_type = cause = "it hangs"
        return LoopFailure(loop=loop, seconds=int(now - since), error_type=error_type, cause=cause)


class LoopHealth(LoggedFailures):
    """Wraps each try of a loop: `with health:` logs a failure, notes it, and goes on."""

    def __init__(self, loop: Loop, status: LoopStatus) -> None:
        super().__init__(loop)
        self._status = status
        self.failing = bool(status.failing_since)

    def __enter__(self) -> None:
        self.begin()

    def begin(self) -> float:
        self._status.trying_since = time.monotonic()
        return self._status.trying_since

    def report(self, error: Exception | None) -> None:
        super().report(error)
        if error:
            self._status.note_failure(type(_first_cause(error)).__name__, self.cause)
        else:
            self._status.note_success()

    @property
    def failing_for(self) -> float:
        return time.monotonic() - self._status.failing_since if self.failing else 0

    def suspend(self) -> None:
        """End a try that shows neither that the loop works nor that it fails."""
        self._status.trying_since = 0


def _first_cause(error: BaseException) -> BaseException:
    """The driver's errors are more exact than those that Django wraps them in."""
    return _first_cause(error.__cause__) if error.__cause__ else error
