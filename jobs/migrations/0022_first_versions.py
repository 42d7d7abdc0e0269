"""Starts each stored job at version 1, in short transactions that hold up no node.

0.1.0 counted a job's saves only to notice two at once, and kept none. A deleted job's deletion
becomes its version 2. It can be run again after an interruption.
"""

from typing import Any

from django.db import migrations

BATCH = 2000

FIRST_VERSIONS = """
WITH job AS MATERIALIZED (
    SELECT id, definition, updated_at, deleted_at, 1 + (deleted_at IS NOT NULL)::int AS latest
    FROM jobs_job WHERE id > %(after)s AND id <= %(after)s + %(batch)s AND NOT carrier
        AND NOT EXISTS (SELECT FROM jobs_jobversion WHERE job_id = jobs_job.id OFFSET 0)
    ORDER BY id FOR NO KEY UPDATE),
renumbered AS (
    UPDATE jobs_job SET version = latest FROM job
    WHERE jobs_job.id = job.id AND version <> latest
        AND jobs_job.id > %(after)s AND jobs_job.id <= %(after)s + %(batch)s)
INSERT INTO jobs_jobversion (job_id, number, definition, at, actor, interface)
SELECT job.id, number, saved.definition, saved.at, coalesce(actor, ''), coalesce(interface, '')
FROM job CROSS JOIN LATERAL (
    VALUES (1, definition, updated_at, '{created,changed}'::text[]),
        (2, NULL, deleted_at, '{deleted}')) saved (number, definition, at, verbs)
LEFT JOIN LATERAL (
    SELECT actor, interface FROM jobs_auditentry
    WHERE job_id = job.id AND verb = ANY(verbs) AND strpos(subject, 'the alert ') <> 1
    ORDER BY id + 0 DESC LIMIT 1) author ON true
WHERE number <= latest
"""


def number_jobs(_: object, schema_editor: Any) -> None:
    with schema_editor.connection.cursor() as cursor:
        cursor.execute("SELECT coalesce(min(id), 1), coalesce(max(id), 0) FROM jobs_job")
        first, last = cursor.fetchone()
        for after in range(first - 1, last, BATCH):
            cursor.execute(FIRST_VERSIONS, {"after": after, "batch": BATCH})


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("jobs", "0021_job_versions")]

    operations = [
        migrations.RunPython(number_jobs, migrations.RunPython.noop),
    ]
