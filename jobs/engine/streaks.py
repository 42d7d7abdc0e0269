"""How many of a job's slots have failed in a row, up to its latest.

Slots do not always end in their order: runs overlap, and a person may retry an old one. So the
count goes by the slots' times, and takes each slot once however often it is tried.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple
from uuid import UUID

from jobs.engine.sql import execute, update_each
from jobs.models import Cause, Run, State
from jobs.models.run import FAILURES

NEVER = datetime.min.replace(tzinfo=UTC)
COUNTED = (State.SUCCEEDED, *FAILURES)
# Nearly always this finds only the run that has just ended. The limit is for an old slot's retry.
RUNS_SINCE = """
SELECT job, run.* FROM json_to_recordset(%s) oldest (job bigint, at timestamptz)
CROSS JOIN LATERAL (
    SELECT slot, attempt, cause, state, scheduled_for FROM jobs_run
    WHERE job_id = job AND scheduled_for BETWEEN at AND statement_timestamp()
    ORDER BY scheduled_for DESC LIMIT 1000) run
ORDER BY scheduled_for, attempt
"""


class Streak(NamedTuple):
    """A job's failures in a row, before and after one run ended."""

    before: int
    after: int


@dataclass
class _Outcomes:
    """Of one job: its latest success, and the slots that have failed since."""

    succeeded_at: datetime = NEVER
    failed: dict[UUID, datetime] = field(default_factory=dict)

    def add(self, slot: UUID, at: datetime, state: str, streak: int = 0) -> int:
        """Note how a slot ended, and give what that makes of `streak`."""
        if at < self.succeeded_at or (slot in self.failed and state in FAILURES):
            return streak
        if state in FAILURES:
            self.failed[slot] = at
            return streak + 1
        self.succeeded_at = at
        self.failed = {other: its for other, its in self.failed.items() if its > at}
        return min(streak, len(self.failed))


def count_failures(settled: Sequence[Run], now: datetime) -> dict[Run, Streak]:
    """Update the locked jobs of runs that get no further attempt, in the order of their ends."""
    failing = {run.job_id for run in settled if run.job.failures or run.state in FAILURES}
    outcomes = _known_before([run for run in settled if run.job_id in failing])
    streaks, changed = {}, {}
    for run in settled:
        job, before = run.job, run.job.failures
        if job.pk in failing and run.state in COUNTED:
            job.failures = outcomes[job.pk].add(run.slot, run.scheduled_for, run.state, before)
        if job.failures != before:
            job.failing_since = job.failing_since if before else now
            changed[job.pk] = job
        streaks[run] = Streak(before, job.failures)
    update_each(list(changed.values()), "failures", "failing_since")
    return streaks


def _known_before(runs: Sequence[Run]) -> dict[int, _Outcomes]:
    """By job, how these runs' slots and the later ones had ended without them."""
    oldest: dict[int, datetime] = {}
    for run in runs:
        oldest[run.job_id] = min(run.scheduled_for, oldest.get(run.job_id, run.scheduled_for))
    rows = execute(RUNS_SINCE, [{"job": job, "at": at} for job, at in oldest.items()])
    # An attempt that was followed by an automatic one did not settle its slot.
    unsettled = {(run.slot, run.attempt) for run in runs} | {
        (slot, attempt - 1)
        for _, slot, attempt, cause, *_ in rows
        if cause in (Cause.RETRY, Cause.RECOVERY)
    }
    outcomes = defaultdict[int, _Outcomes](_Outcomes)
    for job, slot, attempt, _, state, at in rows:
        if state in COUNTED and (slot, attempt) not in unsettled:
            outcomes[job].add(slot, at, state)
    return outcomes
