"""When runs that wait for a pool's rate can expect to start."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db import connection

from jobs.models import Pool, Run
from jobs.models.app import EVERY_LANE

MOST_COUNTED = 50_000

# In the order of the claim, which takes runs that are equal in it much as they were made.
PLACES = f"""
WITH queue AS (
    SELECT id, row_number() OVER (ORDER BY priority DESC, due_at, id) - 1 AS ahead
    FROM unnest({EVERY_LANE}) lanes (lane), LATERAL (
        SELECT id, priority, due_at FROM jobs_run
        WHERE state = 'waiting' AND NOT held AND NOT parked AND lane = lanes.lane
        AND pool = %(pool)s AND due_at <= %(now)s
        ORDER BY priority DESC, due_at LIMIT {MOST_COUNTED}) due)
SELECT id, ahead FROM queue WHERE id = ANY(%(runs)s)
"""


class Turn(NamedTuple):
    pool: Pool
    wait: timedelta
    is_later_still: bool  # More runs are ahead of it than are counted.


def expected_turns(waiting: Sequence[Run], now: datetime) -> dict[int, Turn]:
    due = [
        run for run in waiting if run.pool and run.due_at <= now and not (run.held or run.parked)
    ]
    turns = {}
    for pool in Pool.objects.filter(name__in={run.pool for run in due}, spacing__isnull=False):
        ids = [run.pk for run in due if run.pool == pool.name]
        values: dict[str, Any] = {
            "pool": pool.name,
            "now": now,
            "runs": ids,
        }
        with connection.cursor() as cursor:
            cursor.execute(PLACES, values)
            ahead = dict(cursor.fetchall())
        spacing = timedelta(seconds=pool.spacing or 0)
        first = max(pool.last_turn_at + spacing, now) if pool.last_turn_at else now
        for pk in ids:
            wait = first - now + spacing * ahead.get(pk, MOST_COUNTED)
            turns[pk] = Turn(pool, wait, pk not in ahead)
    return turns
