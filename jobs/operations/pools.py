"""Create, change and delete pools."""

from collections.abc import Mapping, Sequence

from pydantic import TypeAdapter, ValidationError

from jobs.engine.sql import News, announce
from jobs.exceptions import Conflict, Invalid
from jobs.models import Job, Pool, Role
from jobs.operations.access import Actor, audit
from jobs.operations.reschedule import editing
from jobs.specs.names import Name
from jobs.specs.pool import AnyPool, spacing_of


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
        spacing = spacing_of(spec.rate) if spec.rate else None
        limits = {"size": spec.size, "rate": spec.rate or "", "spacing": spacing}
        Pool.objects.update_or_create(name=name, defaults=limits)
        before, after = stored.get(name), spec.in_short()
        audit([actor.did("saved", f"the pool {name}", before=before, after=after)])
        announce(News.RUNS)
    return list(changed)


@editing()
def delete_pools(actor: Actor, pools: Sequence[Pool]) -> None:
    actor.require(Role.EDITOR)
    if job := Job.objects.filter(pool__in=[pool.name for pool in pools]).first():
        raise Conflict(f"{job} uses the pool {job.pool}")
    audit(actor.did("deleted", f"the pool {pool}", before=pool.spec.in_short()) for pool in pools)
    Pool.objects.filter(pk__in=[pool.pk for pool in pools]).delete()
