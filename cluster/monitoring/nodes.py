"""The nodes that are listed, as rows and as plain data for scripts."""

from datetime import datetime, timedelta
from typing import cast

from django.db.models import Count
from typing_extensions import TypedDict  # Before Python 3.12, pydantic reads only this one.

from cluster.models import Node
from cluster.monitoring.capacity import disk_fault
from cluster.monitoring.turnover import listed_nodes
from jobs.engine.sql import database_now
from jobs.exceptions import Conflict, NotFound
from jobs.models import Run
from jobs.models.run import IS_RUNNING

SHOWN_FOR = timedelta(hours=24)  # A node that has been gone for longer is no longer shown.


class NodeRow(TypedDict):
    name: str
    state: str
    trouble: str
    leader: bool
    last_heartbeat: datetime
    role: str
    backup: bool
    labels: list[str]
    host: str
    pid: int
    version: str
    started_at: datetime
    running: int


def recent_nodes(now: datetime) -> list[Node]:
    return list(listed_nodes(now).with_status().filter(last_heartbeat__gt=now - SHOWN_FOR))


def is_live(node: Node) -> bool:
    return node.state in ("alive", "draining")


def node_rows() -> list[NodeRow]:
    running = dict(Run.objects.filter(IS_RUNNING).values_list("owner").annotate(Count("pk")))
    columns = [column for column in NodeRow.__annotations__ if column != "running"]
    rows = []
    for node in listed_nodes(database_now()).with_status():
        # What a node last reported is no longer what is wrong with it once it has gone.
        node.trouble = "" if node.state in ("stopped", "dead") else node.fault
        row = {column: getattr(node, column) for column in columns}
        rows.append(cast(NodeRow, row | {"running": running.get(node.pk, 0)}))
    return rows


def confirm_working(node: str) -> str:
    """Refuses, with the cause, unless the node of this name is alive and making progress."""
    if fault := disk_fault():
        raise Conflict(fault)
    if not (found := Node.objects.current().with_status().filter(name=node).last()):
        raise NotFound(f"no node is called {node!r}")
    if found.state in ("dead", "stopped"):
        raise Conflict(f"{node} is {found.state}")
    if found.fault:
        raise Conflict(f"{node} is not working: {found.fault}")
    return f"{node} is {found.state} and working"
