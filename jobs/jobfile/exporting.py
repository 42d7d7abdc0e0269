"""The stored jobs as a job file. Applying it changes nothing."""

from collections.abc import Collection
from typing import Any

from jobs.exceptions import NotFound, suggestion
from jobs.jobfile import alerts, pauses
from jobs.jobfile.variables import escaped
from jobs.jobfile.writing import in_order, to_yaml
from jobs.models import App, Calendar, Connection, Job, Pool, Role
from jobs.operations.access import EVERY_GROUP, Actor
from jobs.operations.reschedule import editing
from jobs.queries.apps import apps_in
from jobs.queries.connections import connections_in


def export(actor: Actor, groups: Collection[str] = ()) -> str:
    return to_yaml(exported(actor, groups))


# Under the edit lock, or an edit between two reads would give an inconsistent file.
@editing()
def exported(actor: Actor, groups: Collection[str] = ()) -> dict[str, Any]:
    """Everything, or some groups with the pools and calendars that they use."""
    # A definition may hold a credential, which a viewer or an operator must not see.
    actor.require(Role.EDITOR, groups or [EVERY_GROUP])
    known = set(actor.visible(Job.objects.order_by()).values_list("group", flat=True).distinct())
    if unknown := next((group for group in groups if group not in known), None):
        raise NotFound(f"there is no group {unknown!r}{suggestion(unknown, known)}")
    chosen = Job.objects.filter(group__in=groups or known).values_list("pk", "definition")
    standing = {job.pk: job.definition for job in pauses.with_manual_pauses()}
    jobs = [in_order(standing.get(pk, definition)) for pk, definition in chosen]
    pools = {pool.name: pool.spec.in_short() for pool in Pool.objects.all()}
    calendars = dict(Calendar.objects.values_list("name", "definition"))
    # Only an admin may see them. An editor's file names them, and applies all the same.
    connections = Connection.objects.all() if actor.may(Role.ADMIN) else Connection.objects.none()
    apps = App.objects.all() if actor.may(Role.ADMIN) else App.objects.none()
    if groups:
        called = set(apps_in(*jobs))
        apps = apps.filter(pk__in=[app.pk for app in apps if app in called or app.group in groups])
        connections &= connections_in(*jobs)
        used = {each.get("pool") for each in [*jobs, *(c.definition for c in connections)]}
        pools = {name: size for name, size in pools.items() if name in used}
        calendars = _used_by(jobs, calendars)
    shared = {
        "pools": pools,
        "connections": [
            each.definition if each.fault else each.spec.written() for each in connections
        ],
        "apps": [app.definition if app.fault else app.spec.written() for app in apps],
        "calendars": [*map(in_order, calendars.values())],
    }
    shared |= alerts.exported(actor, groups)
    sections = {key: section for key, section in shared.items() if section} | {"jobs": jobs}
    return dict(escaped(sections))


def _used_by(jobs: list[dict[str, Any]], calendars: dict[str, Any]) -> dict[str, Any]:
    used = set()
    for name in {trigger.get("calendar") for job in jobs for trigger in job.get("triggers", ())}:
        base = name
        while base:
            used.add(base)
            base = calendars[base].get("base")
    return {name: definition for name, definition in calendars.items() if name in used}
