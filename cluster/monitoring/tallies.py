"""Counting each run once when it has ended, with no index or write on the runs' own table.

A mark moves through the runs by id and remembers those that it found unfinished. It stays a pass
behind the newest id, because ids are handed out before their transactions commit. A workflow
counts as one run. Its steps and items are counted apart, for each node's share of the work.
"""

from datetime import timedelta

from django.db import connection

from cluster.models import TallyMark

BATCH = 50_000
BANDS_PER_DOUBLING = 4
# The length of a stretch in seconds, and how long such stretches are kept.
KEPT = {10: timedelta(hours=1), 60: timedelta(days=1), 3600: timedelta(days=400)}
# Steps and items go into stretches of a length that no chart or metric reads.
CHILD_SPAN = 20

TALLY = f"""
WITH mark AS (SELECT * FROM cluster_tallymark FOR UPDATE SKIP LOCKED),
spans (span, kept) AS (SELECT * FROM unnest(%(spans)s::int[], %(kept)s::interval[])),
fresh AS (
    SELECT id, node, state, count, due_at, started_at, finished_at, parent_id FROM jobs_run
    WHERE id > (SELECT passed FROM mark) AND id <= (SELECT newest FROM mark)
    ORDER BY id LIMIT %(batch)s),
batch AS (
    SELECT * FROM fresh UNION ALL
    SELECT id, node, state, count, due_at, started_at, finished_at, parent_id FROM jobs_run
    WHERE id = ANY ((SELECT unfinished FROM mark)::bigint[])),
ended AS (
    SELECT date_bin('10 s', finished_at, 'epoch') AS at, node, state, sum(count) AS runs,
        parent_id IS NOT NULL AS is_child,
        CASE WHEN started_at IS NULL THEN -1 ELSE ceil({BANDS_PER_DOUBLING} / ln(2::float8)
            * ln(greatest(date_part('epoch', started_at - due_at) * 1000, 1))) END AS band
    FROM batch WHERE finished_at <= now() GROUP BY at, node, state, is_child, band),
added AS (
    INSERT INTO cluster_tally AS tally (span, start, node, state, band, runs)
    SELECT span, date_bin(span * interval '1 s', at, 'epoch') AS start, node, state, band, sum(runs)
    FROM ended JOIN spans
        ON is_child = (span = {CHILD_SPAN}) AND (at > now() - kept / 2 OR span = 3600)
    GROUP BY span, start, node, state, band
    ON CONFLICT (span, start, node, state, band) DO UPDATE SET runs = tally.runs + excluded.runs),
pruned AS (
    DELETE FROM cluster_tally WHERE id = ANY (ARRAY(
        SELECT old.id FROM spans, LATERAL (
            SELECT id FROM cluster_tally WHERE span = spans.span AND start < now() - kept
            ORDER BY start LIMIT 5000) old))),
moved AS (
    SELECT
        is_behind, CASE WHEN is_behind THEN reached ELSE mark.newest END passed,
        greatest(mark.newest, (SELECT max(id) FROM jobs_run WHERE NOT is_behind)) newest,
        ARRAY(SELECT id FROM batch WHERE finished_at IS NULL OR finished_at > now()) unfinished
    FROM mark, (SELECT count(*) = %(batch)s AS is_behind, max(id) AS reached FROM fresh) step),
stored AS (
    UPDATE cluster_tallymark old
    SET passed = moved.passed, newest = moved.newest, unfinished = moved.unfinished FROM moved
    WHERE (old.passed, old.newest, old.unfinished)
        <> (moved.passed, moved.newest, moved.unfinished))
SELECT is_behind FROM moved
"""


def tally() -> bool:
    """Whether the pass has more. One statement, so no crash or second leader counts a run twice."""
    kept = KEPT | {CHILD_SPAN: KEPT[10]}
    with connection.cursor() as cursor:
        cursor.execute(TALLY, {"spans": list(kept), "kept": list(kept.values()), "batch": BATCH})
        if not cursor.rowcount:
            TallyMark.objects.bulk_create([TallyMark(pk=1)], ignore_conflicts=True)
        return any(is_behind for (is_behind,) in cursor.fetchall())


def seconds_late(band: int) -> float:
    """The upper edge of a band, which is at most 19% above any lateness in it."""
    return float(2 ** (band / BANDS_PER_DOUBLING) / 1000)
