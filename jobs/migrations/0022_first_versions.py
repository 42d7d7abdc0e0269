"""Starts each stored job at version 1, in short transactions that hold up no node.

0.1.0 counted a job's saves only to notice two at once, and kept none. A deleted job's deletion
becomes its version 2. It can be run again after an interruption.
"""

from typing import Any

from django.db import migrations

BATCH = 1000

# Each table is read once for a batch: a look-up for each job would depend on good statistics.
FIRST_VERSIONS = """
WITH job AS MATERIALIZED (
    SELECT id, definition, updated_at, deleted_at
    FROM jobs_job WHERE id BETWEEN %(first)s AND %(last)s AND NOT carrier
        AND id NOT IN (
            SELECT job_id FROM jobs_jobversion WHERE job_id BETWEEN %(first)s AND %(last)s)
    ORDER BY id FOR NO KEY UPDATE),
renumbered AS (
    UPDATE jobs_job SET version = 1 + (deleted_at IS NOT NULL)::int
    WHERE id = ANY(ARRAY(SELECT id FROM job)) AND version <> 1 + (deleted_at IS NOT NULL)::int),
author AS MATERIALIZED (
    SELECT DISTINCT ON (job_id, number)
        job_id, 1 + (verb = 'deleted')::int AS number, actor, interface
    FROM jobs_auditentry WHERE job_id BETWEEN %(first)s AND %(last)s
        AND verb IN ('created', 'changed', 'deleted') AND NOT starts_with(subject, 'the alert ')
    ORDER BY job_id, number, id DESC),
saved AS (
    SELECT id AS job_id, 1 AS number, definition, updated_at AS at FROM job
    UNION ALL SELECT id, 2, NULL, deleted_at FROM job WHERE deleted_at IS NOT NULL)
INSERT INTO jobs_jobversion (job_id, number, definition, at, actor, interface)
SELECT job_id, number, definition, at, coalesce(actor, ''), coalesce(interface, '')
FROM saved LEFT JOIN author USING (job_id, number)
"""


def number_jobs(_: object, schema_editor: Any) -> None:
    with schema_editor.connection.cursor() as cursor:
        cursor.execute("SELECT coalesce(min(id), 1), coalesce(max(id), 0) FROM jobs_job")
        lowest, highest = cursor.fetchone()
        for first in range(lowest, highest + 1, BATCH):
            cursor.execute(FIRST_VERSIONS, {"first": first, "last": first + BATCH - 1})


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("jobs", "0021_job_versions")]

    operations = [
        migrations.RunPython(number_jobs, migrations.RunPython.noop),
    ]
