from datetime import datetime
from typing import Any

from ninja import Query, Router, Schema

from cluster.models import Event
from cluster.monitoring.nodes import NodeRow, confirm_working, node_rows
from cluster.operations import dismiss, set_draining
from jobs.api.paging import Page, Paging, page_of
from jobs.api.request import ApiRequest

router = Router(tags=["Cluster"])


class EventRow(Schema):
    id: int
    at: datetime
    kind: str
    node: str
    message: str


class Health(Schema):
    sentence: str


@router.get("nodes", response=Page[NodeRow])
def list_nodes(request: ApiRequest) -> dict[str, Any]:
    """The latest start of each node, all on one page."""
    return {"items": node_rows(), "next": None}


@router.get("nodes/{name}/health", response=Health)
def get_node_health(request: ApiRequest, name: str) -> Health:
    """A 409, with the cause, unless it is alive and making progress."""
    return Health(sentence=confirm_working(name))


@router.post("nodes/{name}/drain", response=Page[NodeRow])
def drain_node(request: ApiRequest, name: str) -> dict[str, Any]:
    """It finishes its runs and takes no more. Every live node of the name is meant."""
    set_draining(request.auth, name, True)
    return _named(name)


@router.post("nodes/{name}/undrain", response=Page[NodeRow])
def undrain_node(request: ApiRequest, name: str) -> dict[str, Any]:
    """It takes runs again."""
    set_draining(request.auth, name, False)
    return _named(name)


@router.post("nodes/{name}/dismiss", response=Page[NodeRow])
def dismiss_node(request: ApiRequest, name: str) -> dict[str, Any]:
    """Stop listing a node that has stopped or died. Its runs and events stay."""
    dismiss(request.auth, name)
    return _named(name)


def _named(name: str) -> dict[str, Any]:
    return {"items": [node for node in node_rows() if node["name"] == name], "next": None}


@router.get("events", response=Page[EventRow])
def list_events(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    """What happened to the nodes and the database, newest first."""
    return page_of(Event.objects.all(), paging, ["-id"], list)
