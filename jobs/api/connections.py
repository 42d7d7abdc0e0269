"""Listing, saving, trying and deleting connections."""

from typing import Any

from django.shortcuts import get_object_or_404
from ninja import Body, Query, Router, Schema, Status
from pydantic import Field

from jobs.api.documents import ConnectionBody, named_by_address
from jobs.api.paging import Page, Paging, page_of
from jobs.api.request import ApiRequest
from jobs.exceptions import Invalid, Problem
from jobs.models import Connection, Role
from jobs.operations.access import Actor
from jobs.operations.connections import delete_connections, save_connections
from jobs.operations.try_connection import try_connection
from jobs.queries.connections import visible_connections
from jobs.queries.tasks import TaskRow, task_rows
from jobs.specs.connection import ConnectionSpec
from jobs.specs.strict import Strict

router = Router(tags=["Connections"])


class ConnectionRow(Schema):
    name: str
    url: str
    pool: str | None
    definition: dict[str, Any] | None = Field(description="As in a job file. Only for an admin.")


class Trial(Strict):
    path: str = Field("", max_length=2000, description="Default: the connection's own address.")


def _row(actor: Actor, connection: Connection) -> ConnectionRow:
    written = connection.definition
    shown = written if actor.may(Role.ADMIN) else None
    return ConnectionRow(
        name=connection.name, url=written["url"], pool=written.get("pool"), definition=shown
    )


@router.get("connections", response=Page[ConnectionRow])
def list_connections(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    """A role for some groups sees those that its groups may use."""
    found = visible_connections(request.auth)
    return page_of(found, paging, ["name"], lambda rows: [_row(request.auth, r) for r in rows])


@router.put("connections/{name}", response={200: ConnectionRow, 201: ConnectionRow})
def put_connection(
    request: ApiRequest, name: str, body: Body[ConnectionBody]
) -> Status[ConnectionRow]:
    """Creates or replaces it. Calls that start from now on follow it."""
    request.auth.require(Role.ADMIN)
    spec = ConnectionSpec.parse(named_by_address(body, name=name))
    try:
        [(_, before, _)] = save_connections(request.auth, [spec])
    except Invalid as invalid:
        raise Invalid(Problem(place[1:], text) for place, text in invalid.problems) from None
    return Status(200 if before else 201, _row(request.auth, Connection.objects.get(name=name)))


@router.delete("connections/{name}", response={204: None})
def delete_connection(request: ApiRequest, name: str) -> None:
    """A 409 while a job or a waiting task uses it."""
    request.auth.require(Role.ADMIN)
    delete_connections(request.auth, [get_object_or_404(Connection, name=name)])


@router.post("connections/{name}/test", response={202: TaskRow})
def try_it(request: ApiRequest, name: str, body: Trial) -> Status[TaskRow]:
    """Makes a task that sends a GET through it from a node. The task has the outcome."""
    request.auth.require(Role.ADMIN)
    task = try_connection(request.auth, get_object_or_404(Connection, name=name), body.path)
    return Status(202, task_rows([task])[0])
