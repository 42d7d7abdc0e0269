"""Who may see an app, what uses it, and which nodes have it."""

from collections.abc import Iterable
from typing import Any

from django.db.models import Q, QuerySet
from typing_extensions import TypedDict

from jobs.exceptions import NotFound, suggestion
from jobs.models import App, Job, Role
from jobs.models.app import app_reports_wanted
from jobs.operations.access import Actor
from jobs.specs.names import DEFAULT_GROUP


class AppRow(TypedDict):
    name: str
    group: str
    workers: int
    nodes: list[str]  # The live ones that have it.
    faults: dict[str, str]  # By node.
    definition: dict[str, Any] | None  # Only for an admin.


def may_see(actor: Actor, app: App) -> bool:
    return actor.may(Role.VIEWER, app.group)


def visible_apps(actor: Actor) -> QuerySet[App]:
    return App.objects.filter(pk__in=[app.pk for app in App.objects.all() if may_see(actor, app)])


def find_app(actor: Actor, name: str) -> App:
    if (app := App.objects.filter(name=name).first()) and may_see(actor, app):
        return app
    raise NotFound(no_such_app(actor, name))


def group_of(actor: Actor, group: str | None, app: str | None) -> str:
    """For a caller that names a task's group, or its app in place of that."""
    return group or (find_app(actor, app).group if app else DEFAULT_GROUP)


def no_such_app(actor: Actor, name: str) -> str:
    known = visible_apps(actor).values_list("name", flat=True)
    return f"there is no app {name!r}{suggestion(name, known)}"


def app_rows(actor: Actor, apps: Iterable[App]) -> list[AppRow]:
    answers: list[tuple[Any, Any]] = app_reports_wanted.send(None)
    reports = [report for _, answer in answers for report in answer]
    return [
        AppRow(
            name=app.name,
            group=app.group,
            workers=app.workers,
            nodes=[node for node, has, _ in reports if app.name in has],
            faults={node: faults[app.name] for node, _, faults in reports if app.name in faults},
            definition=app.definition if actor.may(Role.ADMIN) else None,
        )
        for app in apps
    ]


def apps_in(*definitions: dict[str, Any]) -> QuerySet[App]:
    """Those that these jobs call, even if the rest can't be read."""
    steps = [step for each in definitions for step in each.get("steps") or [each]]
    return App.objects.filter(name__in={(s.get("python") or {}).get("app", "") for s in steps})


def jobs_in_app(name: str) -> QuerySet[Job]:
    call = {"python": {"app": name}}
    return Job.objects.filter(Q(definition__contains=call) | Q(definition__steps__contains=[call]))
