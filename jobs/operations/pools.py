"""Create, change and delete pools."""

from collections.abc import Mapping, Sequence

from pydantic import TypeAdapter, ValidationError

from jobs.actions.base import Lane
from jobs.engine.sql import News, announce, execute
from jobs.exceptions import Conflict, Forbidden, Invalid, Problem, suggestion
from jobs.models import Connection, Job, Pool, Role, Run, Task
from jobs.models.run import IS_A_CHILD, IS_READY
from jobs.operations.access import Actor, audit
from jobs.operations.reschedule import editing
from jobs.queries.workflows import workflows_under_way
from jobs.specs.names import Name
from jobs.specs.pool import AnyPool, spacing_of
from jobs.specs.task import TaskSpec

SHARE_POOLS = """
SELECT name FROM jobs_pool WHERE name = ANY(ARRAY(SELECT json_array_elements_text(%s)))
FOR KEY SHARE
"""


@editing()
def save_pools(actor: Actor, pools: Mapping[str, object]) -> list[str]:
    """Create or change each, given as in a job file, and return the names of those that changed."""
    try:
        specs = TypeAdapter(dict[Name, AnyPool]).validate_python(pools)
    except ValidationError as error:
        raise Invalid.of(error) from None
    stored = {pool.name: pool.spec.in_short() for pool in Pool.objects.all()}
    changed = {name: spec for name, spec in specs.items() if spec.in_short() != stored.get(name)}
    for name, spec in changed.items():
        actor.require(Role.EDITOR)
        limited = Connection.objects.filter(definition__pool=name)
        if not actor.may(Role.ADMIN) and (connection := limited.first()):
            raise Forbidden(f"the pool {name} limits the connection {connection}: ask an admin")
        spacing = spacing_of(spec.rate) if spec.rate else None
        limits = {"size": spec.size, "rate": spec.rate or "", "spacing": spacing}
        Pool.objects.update_or_create(name=name, defaults=limits)
        before, after = stored.get(name), spec.in_short()
        audit([actor.did("saved", f"the pool {name}", before=before, after=after)])
        announce(News.RUNS)
    return list(changed)


def hold_pools(specs: Sequence[TaskSpec], jobs: Sequence[Job]) -> None:
    """Keep these tasks' pools from deletion until the commit, and refuse those that can't be used.

    Each problem's place starts with the task's position.
    """
    names = {spec.pool for spec in specs if spec.pool}
    known = {name for (name,) in execute(SHARE_POOLS, list(names))}
    for index, (spec, job) in enumerate(zip(specs, jobs, strict=True)):
        if spec.pool and spec.pool not in known:
            hint = suggestion(spec.pool, Pool.objects.values_list("name", flat=True))
            raise Invalid([Problem((index, "pool"), f"there is no pool {spec.pool!r}{hint}")])
        if spec.pool and job.lane == Lane.WORKFLOW and spec.pool != job.pool:
            raise Invalid([Problem((index, "pool"), f"is for {job} to say, as it is a workflow")])
        if spec.pool and job.pool not in ("", spec.pool):
            raise Invalid(
                [Problem((index, "pool"), f"{job} is in the pool {job.pool}: leave it out")]
            )


@editing()
def delete_pools(actor: Actor, pools: Sequence[Pool]) -> None:
    actor.require(Role.EDITOR)
    names = [pool.name for pool in pools]
    list(Pool.objects.filter(name__in=names).select_for_update())  # Waits for new tasks of theirs.
    if task := Task.objects.filter(outcome="", definition__pool__in=names).first():
        raise Conflict(f"the task {task.title} waits for the pool {task.definition['pool']}")
    if connection := Connection.objects.filter(definition__pool__in=names).first():
        raise Conflict(f"the connection {connection} uses the pool {connection.definition['pool']}")
    if job := Job.objects.filter(pool__in=names).first():
        raise Conflict(f"{job} uses the pool {job.pool}")
    for name in names:
        if job := Job.objects.filter(definition__steps__contains=[{"pool": name}]).first():
            raise Conflict(f"{job} uses the pool {name}")
    for run, spec in workflows_under_way():
        for name in {name for _, name in spec.pools}.intersection(names):
            raise Conflict(f"run {run} is still going, and uses the pool {name}")
    if waiting := Run.objects.filter(IS_READY, IS_A_CHILD, pool__in=names).first():
        raise Conflict(f"run {waiting.pk} waits for the pool {waiting.pool}")
    audit(actor.did("deleted", f"the pool {pool}", before=pool.spec.in_short()) for pool in pools)
    Pool.objects.filter(pk__in=[pool.pk for pool in pools]).delete()
