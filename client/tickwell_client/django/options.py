"""A back end's OPTIONS, and what is wrong with them."""

import os
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from functools import cache
from typing import TYPE_CHECKING, Any

from tickwell_client import Client
from tickwell_client.environment import token_from_environment

if TYPE_CHECKING:
    from tickwell_client.django.backend import Backend

# What can be set for all tasks or for one queue's, with its type.
SETTINGS: dict[str, type] = {
    "retries": int,
    "retry_delay": str,
    "retry_on": list,
    "recover": bool,
    "timeout": str,
    "pool": str,
    "labels": list,
    "atomic": bool,
}
OPTIONS = SETTINGS | {"app": str, "url": str, "token": str, "queues": dict}


def own_backends() -> list["Backend"]:
    from tickwell_client.django.backend import Backend
    from tickwell_client.django.framework import task_backends

    return [backend for backend in task_backends.all() if isinstance(backend, Backend)]


def own_apps() -> set[str]:
    return {str(app) for backend in own_backends() if (app := backend.options.get("app"))}


def settings_for(options: Mapping[str, Any], queue: str) -> dict[str, Any]:
    shared = {name: value for name, value in options.items() if name in SETTINGS}
    return {**shared, **options.get("queues", {}).get(queue, {})}


def client_for(options: Mapping[str, Any]) -> Client:
    """Raises NotConfigured."""
    url = options.get("url") or os.environ.get("TICKWELL_URL")
    return _client(url, options.get("token") or token_from_environment())


@cache  # Django makes a back end for each thread, and they should share their connections.
def _client(url: str | None, token: str | None) -> Client:
    return Client(url, token, timeout=5, retries=2)


def mistakes_in(options: Mapping[str, Any], queues: Collection[str]) -> Iterator[str]:
    """An empty `queues` allows any, as it does in Django."""
    if not options.get("app"):
        yield 'OPTIONS needs "app": the name of this project\'s app in Tickwell.'
    yield from _mistakes(options, OPTIONS, "OPTIONS")
    by_queue = options.get("queues")
    for queue, settings in by_queue.items() if isinstance(by_queue, dict) else ():
        place = f"OPTIONS['queues'][{queue!r}]"
        if queues and queue not in queues:
            yield f"{place} is for a queue that is not in QUEUES."
        if isinstance(settings, dict):
            yield from _mistakes(settings, SETTINGS, place)
        else:
            yield f"{place} must be a dict."


def _mistakes(given: Mapping[str, Any], types: Mapping[str, type], place: str) -> Iterator[str]:
    for name, value in given.items():
        if name not in types:
            like = get_close_matches(str(name).lower(), types, n=1)
            hint = f"Did you mean {like[0]!r}?" if like else f"It takes {', '.join(types)}."
            yield f"{place} has the unknown key {name!r}. {hint}"
        elif not isinstance(value, types[name]) and (value is not None or name == "queues"):
            yield f"{place}[{name!r}] must be a {types[name].__name__}."
