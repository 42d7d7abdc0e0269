"""The newest runs of several jobs together, read from each job's own stretch of an index.

Asked for the runs of a list of jobs, PostgreSQL either reads the whole history in order of time,
which is slow for jobs that seldom run, or sorts all their runs, which is slow for one that runs
often.
"""

from collections.abc import Sequence
from datetime import datetime

from django.db import connection

from jobs.queries.cursor import Cursor

MOST_JOBS = 200
MOST_READ = 12_000  # From all the jobs together. It leaves each of MOST_JOBS more than a page.
MOST_RETURNED = 2500

# The inner limit is a subquery so that the planner can't tell that it is more than a usual job's
# runs. Otherwise it would choose to read and sort them all, for the busiest job too.
NEWEST = """
SELECT run.* FROM unnest(%(jobs)s::bigint[]) job, LATERAL (
    SELECT scheduled_for, id FROM jobs_run
    WHERE job_id = job
        AND scheduled_for BETWEEN coalesce(%(since)s::timestamptz, '-infinity') AND %(until)s
        AND (%(id)s::bigint IS NULL OR scheduled_for < %(at)s::timestamptz OR id < %(id)s)
    ORDER BY scheduled_for DESC, id DESC LIMIT (SELECT %(count)s)) run
ORDER BY scheduled_for DESC, id DESC LIMIT %(count)s
"""


def newest_runs(
    jobs: Sequence[int], since: datetime | None, until: datetime, before: Cursor | None
) -> tuple[list[int], Cursor | None]:
    """The ids of the newest runs after the cursor, and the last one's place if more may follow."""
    count = min(MOST_READ // max(len(jobs), 1), MOST_RETURNED)
    at, last_id = (before.scheduled_for, before.id) if before else (until, None)
    bounds = {"since": since, "until": min(until, at), "at": at, "id": last_id}
    with connection.cursor() as cursor:
        cursor.execute(NEWEST, {"jobs": list(jobs), "count": count, **bounds})
        rows = cursor.fetchall()
    return [pk for _, pk in rows], Cursor(*rows[-1]) if len(rows) == count else None
