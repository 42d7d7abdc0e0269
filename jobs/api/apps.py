"""Listing, saving, reloading and deleting apps."""

from typing import Any

from ninja import Body, Query, Router, Status

from jobs.api.documents import AppBody, named_by_address
from jobs.api.paging import Page, Paging, page_of
from jobs.api.request import ApiRequest
from jobs.exceptions import Invalid, Problem
from jobs.models import Role
from jobs.operations.apps import delete_apps, reload_apps, save_apps
from jobs.queries.apps import AppRow, app_rows, find_app, visible_apps
from jobs.specs.app import AppSpec

router = Router(tags=["Apps"])


@router.get("apps", response=Page[AppRow])
def list_apps(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    """A role for some groups sees the apps of those. Only an admin gets the definitions."""
    found = visible_apps(request.auth)
    return page_of(found, paging, ["name"], lambda apps: app_rows(request.auth, apps))


@router.get("apps/{name}", response=AppRow)
def get_app(request: ApiRequest, name: str) -> AppRow:
    """With the live nodes that have it, and what is wrong with it on each."""
    return app_rows(request.auth, [find_app(request.auth, name)])[0]


@router.put("apps/{name}", response={200: AppRow, 201: AppRow})
def put_app(request: ApiRequest, name: str, body: Body[AppBody]) -> Status[AppRow]:
    """Creates or replaces it. A change replaces its workers, each after its current run."""
    request.auth.require(Role.ADMIN)
    spec = AppSpec.parse(named_by_address(body, name=name))
    try:
        [(_, before, _)] = save_apps(request.auth, [spec])
    except Invalid as invalid:
        raise Invalid(Problem(place[1:], text) for place, text in invalid.problems) from None
    return Status(200 if before else 201, get_app(request, spec.name))


@router.post("apps/{name}/reload", response=AppRow)
def reload_app(request: ApiRequest, name: str) -> AppRow:
    """Replaces its workers on every node, each after its current run."""
    reload_apps(request.auth, [find_app(request.auth, name)])
    return get_app(request, name)


@router.delete("apps/{name}", response={204: None})
def delete_app(request: ApiRequest, name: str) -> None:
    """A 409 while a job or a waiting task uses it."""
    request.auth.require(Role.ADMIN)
    delete_apps(request.auth, [find_app(request.auth, name)])
