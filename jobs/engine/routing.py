"""What decides who may start a run. It is copied from its job and its task, so a claim joins none.

A task can add to its job's limits but never lift one: the job's pool wins, and labels add up. A
connection's pool wins over both. A workflow's children get theirs from their steps.
"""

from django.db import connection
from django.db.models import QuerySet

from jobs.models import Run
from jobs.models.run import IN_ORDER

COLUMNS = ("lane", "pool", "priority", "nodes", "labels")
CONNECTION = "{0}.definition->'http'->>'connection', {0}.definition->'remote_method'->>'connection'"

# For a row called `new`, which has a run's job_id, task_id, cause and lane.
# `OFFSET 0` keeps PostgreSQL to one look-up by id for each run, whatever its statistics say.
ROUTING = f"""
SELECT job.held AS job_is_held,
    job.exclusive OR new.cause IN ({", ".join(f"'{cause}'" for cause in IN_ORDER)}) AS exclusive,
    CASE WHEN job.carrier THEN new.lane ELSE job.lane END AS lane,
    coalesce(
        (SELECT definition->>'pool' FROM jobs_connection
         WHERE job.lane <> 'workflow'
         AND name = coalesce({CONNECTION.format("job")}, {CONNECTION.format("task")})),
        nullif(job.pool, ''), task.definition->>'pool', '') AS pool,
    coalesce((task.definition->>'priority')::int, job.priority) AS priority,
    job.nodes,
    CASE WHEN task.definition ? 'labels' THEN
        job.labels || ARRAY(SELECT jsonb_array_elements_text(task.definition->'labels'))
    ELSE job.labels END AS labels
FROM jobs_job job LEFT JOIN LATERAL (
    SELECT definition FROM jobs_task WHERE new.task_id IS NOT NULL AND id = new.task_id OFFSET 0
) task ON true
WHERE job.id = new.job_id OFFSET 0
"""
COPY = f"""
UPDATE jobs_run new SET (exclusive, {", ".join(COLUMNS)}) = (
    SELECT exclusive, {", ".join(COLUMNS)} FROM ({ROUTING}) routing),
    parked = false
WHERE id = ANY(%s::bigint[])
"""


def copy_routing(runs: QuerySet[Run]) -> None:
    """Bring runs in line with their jobs, which are locked."""
    if ids := list(runs.filter(parent=None).values_list("pk", flat=True)):
        with connection.cursor() as cursor:
            cursor.execute(COPY, [f"{{{str(ids)[1:-1]}}}"])
