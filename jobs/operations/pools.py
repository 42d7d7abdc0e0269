"""Create, resize and delete pools."""

from collections.abc import Mapping, Sequence

from pydantic import TypeAdapter, ValidationError

from jobs.engine.sql import News, announce
from jobs.exceptions import Conflict, Invalid
from jobs.models import Job, Pool, Role
from jobs.operations.access import Actor, audit
from jobs.operations.reschedule import editing
from jobs.specs.job import PoolSize
from jobs.specs.names import Name


@editing()
def save_pools(actor: Actor, sizes: Mapping[str, int]) -> list[str]:
    """Create or resize each, and return the names of those that changed."""
    try:
        sizes = TypeAdapter(dict[Name, PoolSize]).validate_python(sizes)
    except ValidationError as error:
        raise Invalid.of(error) from None
    stored = dict(Pool.objects.values_list("name", "size"))
    changed = {name: size for name, size in sizes.items() if size != stored.get(name)}
    for name, size in changed.items():
        actor.require(Role.EDITOR)
        Pool.objects.update_or_create(name=name, defaults={"size": size})
        audit([actor.did("saved", f"the pool {name}", before=stored.get(name), after=size)])
        announce(News.RUNS)
    return list(changed)


@editing()
def delete_pools(actor: Actor, pools: Sequence[Pool]) -> None:
    actor.require(Role.EDITOR)
    if job := Job.objects.filter(pool__in=[pool.name for pool in pools]).first():
        raise Conflict(f"{job} uses the pool {job.pool}")
    audit(actor.did("deleted", f"the pool {pool}", before=pool.size) for pool in pools)
    Pool.objects.filter(pk__in=[pool.pk for pool in pools]).delete()
