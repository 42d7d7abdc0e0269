"""Creates alerts, in the same transaction as their events, so a crash loses both or neither."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Q

from jobs.engine.sql import execute
from jobs.engine.streaks import Streak
from jobs.models import AlertRule, Run, State
from jobs.models.alert import Kind
from jobs.models.run import FAILURES
from jobs.schedules.words import counted

# Sorted, so that two transactions take their rows' locks in the same order.
RAISE = """
INSERT INTO jobs_alert AS old (channel_id, kind, subject, text, run_id, times, at)
SELECT DISTINCT ON (channel_id, kind, subject) channel_id, kind, subject, text, run_id,
    count(*) OVER (PARTITION BY channel_id, kind, subject), at
FROM json_populate_recordset(NULL::jobs_alert, %s)
ORDER BY channel_id, kind, subject, at DESC
ON CONFLICT (channel_id, kind, subject) DO UPDATE
SET text = excluded.text, run_id = excluded.run_id, at = excluded.at,
    times = old.times + excluded.times
"""


@dataclass(frozen=True, slots=True)
class NewAlert:
    channel_id: int
    kind: Kind
    subject: str
    text: str
    at: datetime
    run_id: int | None = None


def raise_alerts(alerts: Iterable[NewAlert]) -> None:
    """Store them. If two rules give one channel the same alert, it is stored once."""
    execute(RAISE, list(set(alerts)))


def alert_about(runs: Sequence[Run], settled: Mapping[Run, Streak]) -> None:
    """Create the alerts for runs that have just ended, given in the order of their ends.

    The `settled` ones get no further attempt.
    """
    has_trouble = any(run.state in (*FAILURES, State.EXPIRED, State.MISSED) for run in runs)
    if not (has_trouble or any(streak.before for streak in settled.values())):
        return
    jobs = {run.job_id for run in runs}
    rules = defaultdict[int | str, list[AlertRule]](list)
    for rule in AlertRule.objects.filter(Q(job=None) | Q(job__in=jobs)).defer("told").order_by():
        rules[rule.job_id or rule.group].append(rule)
    if not rules:
        return
    alerts = []
    for run in runs:
        assert run.finished_at
        task = f" (the task {run.task.title})" if run.task else ""
        alerts += [
            NewAlert(rule.channel_id, kind, str(run.job), text + task, run.finished_at, run.pk)
            for rule in (*rules[run.job_id], *rules[run.job.group], *rules[""])
            for kind, text in _alerts_for(rule, run, settled.get(run))
        ]
    raise_alerts(alerts)


def _alerts_for(rule: AlertRule, run: Run, streak: Streak | None) -> Iterator[tuple[Kind, str]]:
    """A rule's alerts for one run. It has no `streak` if another attempt follows."""
    is_final, (before, after) = streak is not None, streak or (0, 0)
    if run.state == State.LOST and Kind.LOST in rule.when:
        fate = "will not start again" if is_final else "will start again"
        yield Kind.LOST, f"lost a run on {run.node}, which {fate}: {run.reason}"
    elif run.state in FAILURES and is_final and Kind.FAILED in rule.when:
        attempts = f" after {run.attempt} attempts" if run.attempt > 1 else ""
        yield Kind.FAILED, f"failed{attempts}: {run.reason}"
    elif run.state == State.EXPIRED and Kind.MISSED in rule.when:
        yield Kind.MISSED, f"had a task expire: {run.reason}"
    elif run.state == State.MISSED and Kind.MISSED in rule.when:
        yield Kind.MISSED, f"missed a run: {run.reason}"
    if before < after == rule.failures_in_a_row:
        yield Kind.FAILURES_IN_A_ROW, f"failed {counted(after, 'time')} in a row: {run.reason}"
    # A recovery is reported only if the rule would have reported the failures.
    fewest = 1 if Kind.FAILED in rule.when else rule.failures_in_a_row or 1
    if Kind.RECOVERED in rule.when and before >= fewest and not after:
        yield Kind.RECOVERED, f"recovered after {counted(before, 'failure')}"
