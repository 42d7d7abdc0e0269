"""How a run ended, and whether that earns its slot another attempt."""

import random
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from jobs.models import Cause, State
from jobs.models.run import FAILURES
from jobs.specs.work import RetryPolicy

MOST_RECOVERIES = 3  # The job itself may be what kills its node.
LONGEST_RETRY_DELAY = timedelta(hours=1)


@dataclass(slots=True)
class Result:
    id: int
    owner: int | None  # None ends a run only if no node has it.
    state: State
    finished_at: datetime
    reason: str = ""
    # None keeps what was written while it ran.
    started_at: datetime | None = None  # In a burst this is well after its claim.
    command: str | None = None
    code: int | None = None
    output: str | None = None
    outputs: str | None = None  # Packed.
    # These two are not stored. They only decide about the next attempt.
    retry_after: int = 0
    was_unreachable: bool = False
    opens_workflow: bool = False  # Nor is this.


class NextTry(NamedTuple):
    cause: Cause
    delay: timedelta


def next_try(policy: RetryPolicy, result: Result, retried: int, recovered: int) -> NextTry | None:
    if result.state not in FAILURES:
        return None
    if result.state == State.LOST and policy.recover and recovered < MOST_RECOVERIES:
        return NextTry(Cause.RECOVERY, timedelta())
    is_wanted = policy.retries_after(result.state, result.code, result.was_unreachable)
    if retried >= policy.retries or not is_wanted:
        return None
    longest = max(policy.retry_delay, LONGEST_RETRY_DELAY).total_seconds()
    seconds = min(policy.retry_delay.total_seconds() * 2 ** min(retried, 40), longest)
    seconds = max(seconds, min(result.retry_after, LONGEST_RETRY_DELAY.total_seconds()))
    # The jitter keeps runs that failed together from coming back together.
    return NextTry(Cause.RETRY, timedelta(seconds=seconds * random.uniform(1, 1.2)))
