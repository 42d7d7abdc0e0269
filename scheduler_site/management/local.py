"""Carries a command's requests to the API's views in this process, as the local operator."""

from contextlib import suppress
from functools import cache
from io import BytesIO
from typing import NoReturn
from urllib.parse import unquote

from django.core.handlers.wsgi import WSGIRequest
from django.http import HttpRequest
from django.urls import Resolver404, ResolverMatch, URLResolver
from django.urls.resolvers import RoutePattern

from jobs.api.base import Api
from jobs.exceptions import NotFound
from jobs.management.api import Reply, Request
from jobs.operations.access import Actor
from scheduler_site.web.routers import ROUTERS


class Local:
    is_remote = False
    poll_seconds = 0.1

    def send(self, request: Request) -> Reply:
        environ = {
            "REQUEST_METHOD": request.method,
            "PATH_INFO": f"/api/v1/{unquote(request.path, 'latin-1')}",
            "QUERY_STRING": request.query,
            "CONTENT_LENGTH": len(request.body),
            "wsgi.input": BytesIO(request.body),
        }
        for name, value in request.headers.items():
            environ[f"HTTP_{name.upper().replace('-', '_')}"] = value
        view = _resolve(unquote(request.path))
        response = view.func(WSGIRequest(environ), **view.kwargs)
        return Reply(response.status_code, response.content, response.get("Tickwell-Warnings"))


def _resolve(path: str) -> ResolverMatch:
    """Loading every router takes 0.1 s, so those that are named like the path are tried first."""
    words = [word[:4] for word in path.split("/")]

    def likeness(router: str) -> int:
        start = router.split(".")[-2][:4]
        return -1 if start not in words else len(words) - words[::-1].index(start)

    for router in sorted(ROUTERS, key=likeness, reverse=True):
        with suppress(Resolver404):
            return _resolver_of(router).resolve(path)
    raise NotFound(f"the API has nothing at {path!r}")


@cache
def _resolver_of(router: str) -> URLResolver:
    api = Api(auth=lambda _: Actor.at_command_line(), openapi_url=None)
    api.add_exception_handler(Exception, _rise)
    api.add_router("", router)
    return URLResolver(RoutePattern(""), api.urls[0])


def _rise(request: HttpRequest, error: Exception | type[Exception]) -> NoReturn:
    """With TICKWELL_DEBUG, django-ninja would turn an unexpected error into a reply."""
    raise error
