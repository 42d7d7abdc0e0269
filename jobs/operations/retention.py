from jobs.models import Retention, Role
from jobs.models.retention import RetentionSpec
from jobs.operations.access import Actor, audit
from jobs.operations.reschedule import editing


@editing()
def set_retention(actor: Actor, spec: RetentionSpec) -> None:
    before, after = Retention.stored().definition, spec.written()
    if before != after:
        actor.require(Role.ADMIN)
        Retention.objects.update_or_create(pk=1, defaults={"definition": after})
        audit([actor.did("changed", "the retention", before=before, after=after)])
