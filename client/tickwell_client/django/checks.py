"""Django's system checks of the set-up. Only `check --deploy` calls the server."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from django.apps import apps
from django.core.checks import CheckMessage, Error
from django.core.checks import Warning as Caution

from tickwell_client import NotConfigured, NotFound, TickwellError
from tickwell_client.django.options import client_for, mistakes_in, own_apps, own_backends

if TYPE_CHECKING:
    from tickwell_client.django.backend import Backend

APP = "tickwell_client.django"
HOW_TO_INSTALL = f'Add "{APP}" to INSTALLED_APPS, and migrate.'


def check_project(**_: Any) -> list[CheckMessage]:
    try:
        backends = own_backends()
    except ModuleNotFoundError as error:
        if error.name != "django_tasks":
            raise
        hint = "Run `pip install django-tasks`, or use Django 6."
        return [Error("This Django has no Tasks API.", hint, id="tickwell.E001")]
    if len(names := own_apps()) > 1:
        message = f"TASKS names several apps ({', '.join(sorted(names))}), but has one outbox."
        hint = "Name one app, and give its queues labels or pools."
        return [Error(message, hint, id="tickwell.E005")]
    if backends:
        return []  # The framework asks each of them.
    hint = f'Set a BACKEND in TASKS to "{APP}.Backend".'
    return [Caution("No back end in TASKS sends to Tickwell.", hint, id="tickwell.W001")]


def check_backend(backend: "Backend") -> Iterator[CheckMessage]:
    place = f"TASKS[{backend.alias!r}]"
    if not apps.is_installed(APP):
        yield Error("The outbox is not installed.", HOW_TO_INSTALL, place, "tickwell.E002")
    if mistakes := list(mistakes_in(backend.options, backend.queues)):
        yield from (Error(mistake, obj=place, id="tickwell.E003") for mistake in mistakes)
        return
    try:
        client_for(backend.options)
    except NotConfigured as error:
        message = "Tasks will wait up to 30 s for a sweep, and results can't be read."
        yield Caution(message, f"To change that, {error}.", place, "tickwell.W002")


def check_server(**_: Any) -> list[CheckMessage]:
    """Whether the token may read the app's tasks, by asking for one that can't exist."""
    try:
        backends = [backend for backend in own_backends() if not list(check_backend(backend))]
    except ModuleNotFoundError:
        return []
    problems = {backend.alias: _problem_with(backend) for backend in backends}
    return [
        Error(f"Tickwell can't be used: {problem}", obj=f"TASKS[{alias!r}]", id="tickwell.E004")
        for alias, problem in problems.items()
        if problem
    ]


def _problem_with(backend: "Backend") -> TickwellError | None:
    key = uuid4().hex
    try:
        client_for(backend.options).get_task(key, app=backend.app)
    except TickwellError as error:
        if not (isinstance(error, NotFound) and key in error.detail):
            return error
    return None
