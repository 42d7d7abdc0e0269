"""Refuses a query that would be misread. django-ninja ignores a parameter that it doesn't know."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponseBase, QueryDict
from ninja.operation import Operation

from jobs.exceptions import Invalid, Problem, suggestion
from jobs.schedules.words import listed

Run = Callable[..., HttpResponseBase]


def checking_the_query(run: Run) -> Run:
    """Wraps an operation's `run` method."""
    operation: Operation = run.__self__  # type: ignore[attr-defined]
    models = [model for model in operation.models if model.__ninja_param_source__ == "query"]
    known = [name for model in models for name in getattr(model, "__ninja_flatten_map__", ())]
    lists = [name for model in models for name in getattr(model, "__ninja_collection_fields__", ())]

    @wraps(run)
    def checked(request: HttpRequest, **route: Any) -> HttpResponseBase:
        # A caller with no valid token is told that first, by `run`.
        problems = list(_problems(request.GET, known, lists))
        if problems and any(identify(request) for identify in operation.auth_callbacks):
            return operation.api.on_exception(request, Invalid(problems))
        return run(request, **route)

    return checked


def _problems(query: QueryDict, known: list[str], lists: list[str]) -> Iterator[Problem]:
    for name, values in query.lists():
        if name not in known:
            hint = suggestion(name, known) or f"; this takes {listed(known) if known else 'none'}"
            yield Problem((name,), f"unknown query parameter{hint}")
        elif len(values) > 1 and name not in lists:
            yield Problem((name,), "is given more than once")
