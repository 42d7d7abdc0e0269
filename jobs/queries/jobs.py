"""Looking up a job by its name, and filtering jobs by words and by state."""

from django.db.models import Q, QuerySet, Value
from django.db.models.functions import Lower

from jobs.exceptions import NotFound, suggestion
from jobs.models import Job, Role, Run, State
from jobs.models.job import is_paused
from jobs.operations.access import Actor
from jobs.specs.names import split_job

JOB_STATES = {
    "failing": Q(failures__gt=0),
    "running": Q(pk__in=Run.objects.filter(state=State.RUNNING).values("job")),
    "active": ~is_paused(),
    "paused": is_paused(),
}


def find_job(
    actor: Actor, name: str, *, group: str | None = None, include_deleted: bool = False
) -> Job:
    """The job `name` of `group`. With no `group`, `name` is `group/name` or in the default group.

    A group that the actor can't view is Forbidden whether or not it has the job, and the hint in
    a NotFound names only a job that the actor can view. `include_deleted` also finds the hidden
    job under which a group's tasks run.
    """
    its_group, its_name = split_job(name) if group is None else (group, name)
    actor.require(Role.VIEWER, [its_group])
    jobs = Job.with_deleted if include_deleted else Job.objects
    if job := jobs.filter(group=its_group, name=its_name).first():
        return job
    key, visible = f"{its_group}/{its_name}", actor.visible(Job.objects.all())
    if group is None:  # The group may be what was mistyped, or left out.
        near = visible.filter(Q(group=its_group) | Q(name=its_name)).values_list("group", "name")
        hint = suggestion(key, map("/".join, near[:1000]))
    else:
        names = visible.filter(group=group).values_list("name", flat=True)
        hint = suggestion(name[:200], names[:200])
    raise NotFound(f"there is no job {key}{hint}")


def matching(jobs: QuerySet[Job], words: str) -> QuerySet[Job]:
    for word in words.replace("/", " ").split()[:8]:
        jobs = jobs.filter(words__contains=Lower(Value(word)))
    return jobs
