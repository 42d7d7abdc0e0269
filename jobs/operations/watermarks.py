"""Resetting where an incremental job has got to."""

from django.db import transaction
from pydantic import JsonValue
from pydantic_core import to_json

from jobs.actions.outputs import LARGEST_OUTPUTS
from jobs.engine import reservations
from jobs.engine.sql import database_now
from jobs.engine.watermarks import watermarks_in
from jobs.exceptions import Invalid, NotFound, Problem, suggestion
from jobs.models import Job, Role, Watermark
from jobs.models.values import Values
from jobs.operations.access import Actor, audit
from jobs.operations.reschedule import lock_jobs, own_runs


@transaction.atomic
def reset_watermarks(actor: Actor, job: Job, name: str = "", value: JsonValue = None) -> list[str]:
    """The one of this name, or all, so that the next run starts from `value` or else the param.

    No run that was scheduled before now changes it again, not even one that is still going.
    """
    actor.require(Role.OPERATOR, [job.group])
    [job] = lock_jobs([job.pk], to_change=True)
    known = watermarks_in(job.reads)
    names = [each for each in known if name in ("", each, each.partition(".")[2])]
    if not names:
        what = f"watermark {name!r}{suggestion(name, known)}" if name else "watermark"
        raise NotFound(f"{job} has no {what}")
    if value is not None and len(names) > 1:
        raise Invalid([Problem(("value",), f"is for one of {', '.join(names)}: name it")])
    if len(to_json(value)) > LARGEST_OUTPUTS:
        raise Invalid([Problem(("value",), "is over 256 KiB")])
    reservations.revoke(own_runs([job]))  # They have read the old value.
    is_sealed = bool(job.fault) or job.spec.is_confidential
    packed = "" if value is None else Values({"value": value}, is_sealed).packed()
    state = {"value": packed, "as_of": database_now(), "origin": f"reset by {actor.name}"}
    for each in names:
        Watermark.objects.update_or_create(job=job, name=each, defaults=state)
    audit(actor.did("reset", f"{each} of {job}", job) for each in names)
    return names
