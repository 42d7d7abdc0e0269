"""The check for tasks that have ended without succeeding, and get no further attempt."""

from collections.abc import Iterator

from django.urls import reverse_lazy
from django.utils.text import capfirst
from pydantic_core import to_json

from cluster.attention.items import Item, Survey
from jobs.models import Role, State, Task
from jobs.models.task import BAD_OUTCOMES

MOST_COUNTED = 100
VERBS: dict[str, tuple[str, str]] = {  # For one task, and for several.
    State.FAILED: ("failed", "failed"),
    State.TIMED_OUT: ("timed out", "timed out"),
    State.LOST: ("was lost", "were lost"),
    State.EXPIRED: ("expired", "expired"),
}

# For each outcome and group: the task that ended last, and how many ended after the group's
# acknowledgement. The recursion hops from group to group in the index `task_ended_badly`, so the
# time does not grow with the number of tasks.
ALIKE = f"FROM jobs_task WHERE outcome IN {BAD_OUTCOMES} AND outcome = kind.outcome"
LATEST = f"""
WITH RECURSIVE kind (outcome, name) AS (
    SELECT unnest(%(outcomes)s::text[]), ''
    UNION ALL
    SELECT outcome, (SELECT "group" {ALIKE} AND "group" > kind.name ORDER BY "group" LIMIT 1)
    FROM kind WHERE name IS NOT NULL)
SELECT latest.*, (
    SELECT count(*) FROM (
        SELECT {ALIKE} AND "group" = kind.name AND coalesce(ended_at, at) > coalesce(
            (%(seen)s::jsonb ->> (kind.name || '/' || kind.outcome))::timestamptz, '-infinity')
        ORDER BY coalesce(ended_at, at) DESC LIMIT {MOST_COUNTED + 1}) counted) AS unseen
FROM kind CROSS JOIN LATERAL (
    SELECT id, job_id, slot, "group", key, name, outcome, reason, coalesce(ended_at, at) AS ended_at
    {ALIKE} AND "group" = kind.name ORDER BY coalesce(ended_at, at) DESC LIMIT 1) latest
WHERE %(all_groups)s OR kind.name = ANY (%(groups)s)
ORDER BY ended_at DESC
"""


def ended_badly(survey: Survey) -> Iterator[Item]:
    seen = {subject: each.through for subject, each in survey.acknowledged("tasks").items()}
    values = {
        "outcomes": list(BAD_OUTCOMES),
        "seen": to_json(seen).decode(),
        "all_groups": survey.actor.may(Role.VIEWER),
        "groups": [group for _, group in survey.actor.grants],
    }
    for task in Task.objects.raw(LATEST, values):
        group, count, (of_one, of_many) = task.group, vars(task)["unseen"], VERBS[task.outcome]
        if count > 1:
            number = f"{MOST_COUNTED}+" if count > MOST_COUNTED else count
            title = f"{number} tasks in {group} {of_many}"
            detail = f"The latest is {task.label}: {task.reason}"
            link = reverse_lazy("tasks", query={"group": group, "state": task.outcome})
        else:
            title, detail = f"The task {task.title} {of_one}", capfirst(task.reason)
            link = reverse_lazy("task", args=[task.pk])
        subject = f"{group}/{task.outcome}"
        yield Item("bad", title, detail, link, subject, group, task.job_id, task.ended_at, True)
