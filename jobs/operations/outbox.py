"""Scheduling the tasks that an app's worker has found in its project's outbox."""

from collections.abc import Sequence

from django.db import transaction

from jobs.exceptions import Forbidden, NotFound, Refusal
from jobs.models import Role, Task
from jobs.operations.access import Actor
from jobs.operations.apps import hold_apps
from jobs.operations.batches import Refusals, schedule_each
from jobs.specs.json_body import parse_json
from jobs.specs.task import TaskSpec


@transaction.atomic
def schedule_from_outbox(name: str, bodies: Sequence[str]) -> list[str | None]:
    """As an editor of the app's group, and for this app alone. Gives each one's refusal, if any."""
    if not (app := hold_apps({name}).get(name)):
        raise NotFound(f"there is no app {name!r}")
    actor = Actor(f"the app {name}", "outbox", ((Role.EDITOR, app.group),))
    specs: dict[int, TaskSpec] = {}
    refusals: Refusals = {}
    for position, body in enumerate(bodies):
        try:
            if (spec := TaskSpec.parse(parse_json(body.encode()))).app != name:
                raise Forbidden(f"the outbox of {name} can only hold tasks of the app {name}")
            specs[position] = spec
        except Refusal as refusal:
            refusals[position] = refusal
    # Its row can outlast a crash after it was sent. Someone may have cancelled or moved it since.
    keys = [spec.key for spec in specs.values() if spec.key]
    sent = Task.objects.filter(holds_key=True, key__in=keys).values_list("group", "key")
    known = {key for group, key in sent if group == app.group}
    refusals |= schedule_each(actor, {n: s for n, s in specs.items() if s.key not in known})
    return [str(refusals[n]) if n in refusals else None for n in range(len(bodies))]
