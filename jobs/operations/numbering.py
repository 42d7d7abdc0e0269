"""Copying jobs into their numbered versions. The copy is made in the database, in one statement."""

from collections.abc import Collection

from django.db import connection

from jobs.engine.sql import execute
from jobs.models import Job
from jobs.operations.access import Actor

NOBODY_KNOWN = Actor("", "", ())

KEEP = """
INSERT INTO jobs_jobversion (job_id, number, definition, at, actor, interface)
SELECT id, version, CASE WHEN deleted_at IS NULL THEN definition END,
    coalesce(deleted_at, updated_at), %s, %s
FROM jobs_job WHERE id = ANY(%s::bigint[])
ON CONFLICT (job_id, number) DO NOTHING
"""
AMEND = """
UPDATE jobs_jobversion SET definition = job.definition FROM jobs_job job
WHERE job.id = ANY(ARRAY(SELECT json_array_elements_text(%s)::bigint))
    AND job_id = job.id AND number = job.version
"""


def keep_versions(actor: Actor, jobs: Collection[Job]) -> None:
    """Keep each job as it is stored now, under its `version`, unless that is kept already."""
    if jobs:
        ids = ",".join(str(job.pk) for job in jobs)
        with connection.cursor() as cursor:
            cursor.execute(KEEP, [actor.name, actor.interface, f"{{{ids}}}"])


def keep_missed_versions(jobs: Collection[Job]) -> None:
    """Before a change. During an upgrade, a process of 0.1.0 counts its saves and keeps none."""
    keep_versions(NOBODY_KNOWN, jobs)


def amend_versions(jobs: Collection[Job]) -> None:
    """After their definitions were reworded to say what was already so, which is no new version."""
    execute(AMEND, [job.pk for job in jobs])
