"""Which runs the retention lets go, and the two statements that find and remove them.

No index on the runs serves pruning alone. A survey reads each job's limits off its history's
index, and batches then move through that index and never look back.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

# Time for whoever waits on a run to read its result, and for a node to take back a lost one.
KEPT_AT_LEAST = timedelta(minutes=1)
# A request's key is remembered by its run alone, so no retention removes that run sooner.
KEYS_HOLD_FOR = timedelta(days=7)

# A later attempt is kept as long as the failure before it, or the slot would seem to have failed.
TROUBLED = "(state IN ('failed', 'timed_out', 'lost', 'missed', 'expired') OR attempt > 1)"
# The slot of a request without a key starts with its instant; see `slot_of`.
KEYED = """(cause IN ('manual', 'webhook') AND attempt = 1
    AND 1 < abs(date_part('epoch', scheduled_for) * 1000
    - ('x' || left(replace(slot::text, '-', ''), 12))::bit(48)::bigint))"""
# The row of a pause does not get its last slot until the resume; see `pauses.py`.
STILL_PAUSED = """EXISTS (SELECT FROM jobs_trigger
    WHERE id = run.trigger_id AND paused_from = run.scheduled_for OFFSET 0)"""


def _nth_latest(count: str) -> str:
    return f"""coalesce((
        SELECT scheduled_for FROM jobs_run WHERE job_id = job.id AND scheduled_for <= now()
        ORDER BY scheduled_for DESC OFFSET {count} - 1 LIMIT 1), '-infinity')"""


@dataclass(slots=True)
class Edges:
    """Of one job. Only runs from `oldest` to before `cut` may go."""

    job: int
    oldest: datetime | None
    cut: datetime | None
    too_many: datetime | None  # Runs before this are past max_runs.
    too_many_failures: datetime | None
    last_success: int | None


# Only so many old rows are searched for failures. A later sweep finds what that leaves out.
SURVEY = f"""
SELECT job.id, oldest, cut, nullif(too_many, '-infinity'), old.failures, old.success
FROM (
    SELECT id, deleted_at FROM jobs_job WHERE id > %(after)s ORDER BY id LIMIT %(jobs)s) job
CROSS JOIN LATERAL (SELECT {_nth_latest("%(max_runs)s")} AS too_many OFFSET 0) counted
CROSS JOIN LATERAL (
    SELECT nullif(least(
        greatest(too_many, now() - %(max_age)s),
        CASE WHEN deleted_at IS NULL THEN {_nth_latest("%(keep_latest)s")} END
    ), '-infinity') AS cut OFFSET 0) edge
LEFT JOIN LATERAL (
    SELECT scheduled_for AS oldest,
        (SELECT scheduled_for FROM (
            SELECT scheduled_for, state, attempt FROM jobs_run
            WHERE job_id = job.id AND scheduled_for < cut
            ORDER BY scheduled_for DESC LIMIT 2 * %(max_failures)s + 1000) past
         WHERE {TROUBLED} OFFSET %(max_failures)s LIMIT 1) AS failures,
        (SELECT id FROM jobs_run WHERE job_id = job.id AND state = 'succeeded'
            AND scheduled_for IS NOT NULL
            AND job.deleted_at IS NULL ORDER BY scheduled_for DESC LIMIT 1) AS success
    FROM jobs_run WHERE job_id = job.id AND scheduled_for < cut
    ORDER BY scheduled_for LIMIT 1) old ON true
"""

# `counted` is a condition from the caller: the run has been added to the charts. A workflow
# waits for its later attempts, which use its children.
REMOVE = f"""
WITH doomed AS MATERIALIZED (
    SELECT edge.job, old.* FROM json_to_recordset(%(edges)s) edge (
        job bigint, oldest timestamptz, cut timestamptz, too_many timestamptz,
        too_many_failures timestamptz, last_success bigint)
    CROSS JOIN LATERAL (
        SELECT id, scheduled_for FROM jobs_run run
        WHERE job_id = edge.job AND scheduled_for >= oldest AND scheduled_for < cut
            AND id IS DISTINCT FROM last_success AND finished_at IS NOT NULL
            AND greatest(finished_at, last_slot) < now() - CASE
                WHEN {TROUBLED} THEN CASE WHEN scheduled_for <= too_many_failures
                    THEN %(grace)s ELSE %(failures_max_age)s END
                WHEN scheduled_for < too_many THEN %(grace)s ELSE %(max_age)s END
            AND NOT ({KEYED} AND scheduled_for > now() - %(keys_hold_for)s)
            AND NOT (last_slot IS NOT NULL AND {STILL_PAUSED})
            AND {{counted}}
            AND NOT EXISTS (
                SELECT FROM jobs_run WHERE slot = run.slot AND attempt > run.attempt
                AND (finished_at IS NULL OR lane = 'workflow') OFFSET 0)
        ORDER BY scheduled_for LIMIT %(batch)s) old
    LIMIT %(batch)s),
removed AS (
    DELETE FROM jobs_run WHERE id = ANY (ARRAY(SELECT id FROM doomed)) AND finished_at IS NOT NULL
    RETURNING id, lane),
emptied AS (
    UPDATE jobs_workflow SET is_pruned = true
    WHERE run_id = ANY (ARRAY(SELECT id FROM removed WHERE lane = 'workflow')))
SELECT job, max(scheduled_for), count(*) FROM doomed GROUP BY job
"""
