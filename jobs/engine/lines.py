"""A long line of runs behind one job, such as a backfill, is kept out of the claim's way.

Only the first in a line can start, but each claim in its lane would look at them all. So all but
the first few are marked as `parked`, which takes them out of the claim's index. The end of a run
moves its job's line up. The leader parks what has piled up and mends any mark that is wrong, so a
race can only delay a line until its next pass.
"""

from collections.abc import Collection

from django.db import connection
from django.db.models import BooleanField, Q, QuerySet
from django.db.models.expressions import RawSQL

from jobs.engine.overdue import unclaimed
from jobs.engine.sql import News, announce, execute
from jobs.models import Run, State

FRONT = 5
MOST_PARKED = 10_000  # At once.
# Each of these waits for the one before it, and a pause holds them all.
CAUSES = ("backfill", "task", "webhook", "follower")
IS_IN_LINE = f"""(exclusive AND pinned_to = '' AND scheduled_for IS NOT NULL
    AND cause IN {CAUSES})"""
IS_BEHIND = f"""({IS_IN_LINE} AND {FRONT} < row_number() OVER (
    PARTITION BY job_id, {IS_IN_LINE} ORDER BY scheduled_for, id))"""
# `held::int` and `id + 0` keep the planner to the index by job.
WAITING = "FROM jobs_run WHERE job_id = ended.job_id AND state = 'waiting' AND held::int = 0"
SLOTS = f"SELECT {WAITING} AND cause IN ('clock', 'catch_up')"
MOVE_UP = f"""
WITH ended AS (
    SELECT job_id, array_agg(id) AS ids, min(started_at) AS started_at FROM jobs_run
    WHERE id = ANY(ARRAY(SELECT json_array_elements_text(%s)::bigint)) GROUP BY job_id),
front AS MATERIALIZED (
    SELECT ended.*, first.* FROM ended, LATERAL (
        SELECT id, lane, parked, scheduled_for {WAITING} AND {IS_IN_LINE}
        AND due_at <= statement_timestamp() ORDER BY scheduled_for, id + 0 LIMIT {FRONT}) first),
moved AS (
    UPDATE jobs_run SET parked = false WHERE id = ANY(ARRAY(
        SELECT id FROM jobs_run WHERE id = ANY(ARRAY(SELECT id FROM front WHERE parked))
        FOR UPDATE SKIP LOCKED)))
SELECT unnest(ids), id, lane FROM (
    SELECT (array_agg(id ORDER BY scheduled_for, id))[1] AS id, min(lane) AS lane,
        max(scheduled_for) AS front_ends_at, job_id, ids, started_at
    FROM front GROUP BY job_id, ids, started_at HAVING count(*) = {FRONT}) ended
WHERE NOT EXISTS ({SLOTS} AND scheduled_for <= ended.front_ends_at OFFSET 0) AND NOT EXISTS (
    {SLOTS}
    AND scheduled_for BETWEEN ended.started_at - interval '1 s' AND statement_timestamp() OFFSET 0)
"""


def move_up(run_ids: Collection[int]) -> dict[int, tuple[int, str]]:
    """These have ended. Gives the next run and its lane, for each that has a long line behind it.

    It leaves out any whose job has a clock slot that must be judged first: one that fell due during
    the run, or one that has reached the front, whose wait must not count as a misfire.
    """
    rows = execute(MOVE_UP, list(run_ids), is_frequent=True)
    return {run_id: (next_id, lane) for run_id, next_id, lane in rows}


def sort_out(due: QuerySet[Run]) -> None:
    """`due` must hold all the due runs of each of its jobs."""
    rows = due.filter(Q(exclusive=True) | Q(parked=True)).annotate(
        is_wrong=RawSQL(f"parked <> {IS_BEHIND}", [], BooleanField())
    )
    text, values = rows.values("id", "parked", "is_wrong").query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT id, parked FROM ({text}) runs WHERE is_wrong", values)
        wrong = cursor.fetchall()
    for parked in {parked for _, parked in wrong}:
        ids = [pk for pk, was_parked in wrong if was_parked == parked][:MOST_PARKED]
        unclaimed(Run.objects.filter(pk__in=ids, state=State.WAITING)).update(parked=not parked)
        if parked:
            announce(News.RUNS)
