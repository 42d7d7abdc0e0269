"""Looking up a job by its name, and filtering jobs by words and by state."""

from django.db.models import Q, QuerySet, Value
from django.db.models.functions import Lower

from jobs.exceptions import NotFound, suggestion
from jobs.models import Job, Role, Run, State
from jobs.models.job import is_paused
from jobs.operations.access import Actor
from jobs.queries.words import MOST_WORDS, has_word, parts_of
from jobs.specs.credentials import hidden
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
    # The group may be what was mistyped, or left out.
    near = visible.filter(Q(group=its_group) | Q(name=its_name)).values_list("group", "name")
    hint = suggestion(key[:400], map("/".join, near[:1000]))
    raise NotFound(f"there is no job {key}{hint}")


def job_with_key(actor: Actor, typed: str) -> Job | None:
    """The job, perhaps deleted, if what was typed into a search is the whole of `group/name`."""
    group, _, name = typed.rpartition("/")
    jobs = actor.visible(Job.with_deleted.filter(group=group, name=name))
    return jobs.first() if group else None


def matching(actor: Actor, jobs: QuerySet[Job], words: str) -> QuerySet[Job]:
    """Those with each word in their name, their description, or their URL, command or function.

    Where credentials are hidden from the actor, the text that is searched does not have them, so
    no guess at one can be tested. A pasted URL is masked in the same way, and still finds its job.
    """
    editable = [group for role, group in actor.grants if role >= Role.EDITOR]
    for word in words.split()[:MOST_WORDS]:
        in_action = Q(summary__contains=word.casefold())
        if not actor.may(Role.EDITOR):
            in_action &= Q(group__in=editable)
            in_action |= Q(masked_summary__contains=hidden(word).casefold())
        described = Q(*(Q(words__contains=Lower(Value(part))) for part in parts_of(word)))
        jobs = jobs.filter(described | in_action)
    return jobs


def named_like(words: str, path: str = "") -> Q:
    """Each word is in the job's group or name. `path` leads to the job, as "job__" does."""
    condition = Q()
    for part in parts_of(words):
        # The second test implies the first, which is far cheaper and rules out most jobs.
        condition &= Q((f"{path}words__contains", Lower(Value(part))))
        condition &= has_word(part, f"{path}group", f"{path}name")
    return condition
