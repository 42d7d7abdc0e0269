"""Create, change, reload and delete apps, and check the jobs and tasks that name one."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db import transaction
from django.db.models import F

from jobs.actions.base import app_lane
from jobs.actions.placeholders import names_in
from jobs.engine.sql import News, announce
from jobs.exceptions import Conflict, Invalid, Problem, suggestion
from jobs.models import App, Role, Run, Secret, Task
from jobs.models.run import LIVE
from jobs.operations.access import Actor, audit
from jobs.operations.reschedule import editing
from jobs.operations.secrets import names_of_secrets
from jobs.queries.apps import jobs_in_app, may_see, no_such_app
from jobs.queries.connections import MESSAGES
from jobs.queries.workflows import workflows_under_way
from jobs.specs.app import AppSpec
from jobs.specs.credentials import hidden
from jobs.specs.job import JobSpec
from jobs.specs.names import defined_twice
from jobs.specs.task import TaskSpec

Written = dict[str, Any]

SHARE_APPS = "SELECT * FROM jobs_app WHERE name = ANY(%s::text[]) ORDER BY id FOR KEY SHARE"


@editing()
def save_apps(actor: Actor, specs: Sequence[AppSpec]) -> list[tuple[str, Written | None, Written]]:
    """Create or replace each. Gives its name, and its definition before and after.

    Each problem's place starts with the app's position.
    """
    stored = dict(App.objects.values_list("name", "definition"))
    saved = [(spec.name, stored.get(spec.name), spec.definition) for spec in specs]
    if changed := [(name, before, after) for name, before, after in saved if before != after]:
        actor.require(Role.ADMIN)
    if problems := list(_problems(actor, specs)):
        raise Invalid(problems)
    for name, _, after in changed:
        App.objects.update_or_create(name=name, defaults={"definition": after, "swept_at": None})
        announce(News.RUNS)
    # With typed credentials hidden: more people read the audit trail than may see those.
    audit(
        actor.did("saved", f"the app {name}", before=hidden(old), after=hidden(new))
        for name, old, new in changed
    )
    return saved


def _problems(actor: Actor, specs: Sequence[AppSpec]) -> Iterator[Problem]:
    secrets = set(Secret.listed().values_list("name", flat=True)) if specs else set()
    yield from defined_twice(spec.name for spec in specs)
    for index, spec in enumerate(specs):
        for variable, text in spec.env.items():
            for name in set(names_in(text, "secrets")) - secrets:
                hint = suggestion(name, names_of_secrets(actor))
                yield Problem((index, "env", variable), f"there is no secret {name!r}{hint}")


@transaction.atomic
def reload_apps(actor: Actor, apps: Sequence[App]) -> None:
    """Every node replaces their workers, each after its current run."""
    actor.require(Role.OPERATOR, (app.group for app in apps))
    reloaded = App.objects.filter(pk__in=[app.pk for app in apps])
    reloaded.update(reloads=F("reloads") + 1, swept_at=None)
    announce(News.RUNS)
    audit(actor.did("reloaded", f"the app {app}") for app in apps)


@editing()
def delete_apps(actor: Actor, apps: Sequence[App]) -> None:
    actor.require(Role.ADMIN)
    doomed = App.objects.filter(pk__in=[app.pk for app in apps])
    for app in doomed.select_for_update():  # Waits for tasks that are being made with them.
        name, lane = app.name, app_lane(app.name)
        if job := jobs_in_app(name).first():
            raise Conflict(f"{job} uses the app {name}")
        if task := Task.objects.filter(outcome="", lane=lane).first():
            raise Conflict(f"the task {task.title} uses the app {name}")
        live = Run.objects.filter(state__in=LIVE, lane=lane).values_list("pk", flat=True)[:1]
        for run in (*live, *(run for run, spec in workflows_under_way() if name in spec.apps)):
            raise Conflict(f"run {run} has not ended, and uses the app {name}")
        audit([actor.did("deleted", f"the app {name}", before=hidden(app.definition))])
    doomed.delete()
    announce(News.RUNS)


def hold_apps(names: set[str]) -> dict[str, App]:
    """Those of them that exist, which are now kept from deletion until the commit."""
    return {app.name: app for app in App.objects.raw(SHARE_APPS, [[*names]])} if names else {}


def check_apps(actor: Actor, specs: Sequence[tuple[int, JobSpec]]) -> None:
    known = hold_apps({name for _, spec in specs for name in spec.apps})
    if problems := [
        Problem((index, *place, "app"), no_such_app(actor, action.app_name))
        for index, spec in specs
        for place, action in spec.actions
        if action.app_name and action.app_name not in known
    ]:
        raise Invalid(problems)


def in_their_apps_groups(actor: Actor, specs: Sequence[TaskSpec]) -> list[TaskSpec]:
    """The same tasks, where each that calls an app is in that app's group.

    Each problem's place starts with the task's position.
    """
    apps = hold_apps({spec.app for spec in specs if spec.app})
    problems, placed = [], list(specs)
    for index, spec in enumerate(specs):
        if not spec.app:
            continue
        if not (app := apps.get(spec.app)) or not may_see(actor, app):
            problems.append(Problem((index, "python", "app"), no_such_app(actor, spec.app)))
        elif actor.interface == MESSAGES and not app.definition.get("messages"):
            message = f"messages may not use {app}: an admin can give it `messages: true`"
            problems.append(Problem((index, "python", "app"), message))
        elif spec.group not in (None, app.group):
            message = f"the tasks of {app} go to the group {app.group}: leave it out"
            problems.append(Problem((index, "group"), message))
        else:
            placed[index] = spec.model_copy(update={"group": app.group})
    if problems:
        raise Invalid(problems)
    return placed
