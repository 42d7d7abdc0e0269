"""A card for each node."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.db.models import Count, Sum

from cluster.models import Node, Tally
from cluster.monitoring.nodes import is_live
from cluster.monitoring.tallies import CHILD_SPAN
from jobs.actions.base import app_lane
from jobs.models import Run, State
from jobs.operations.access import Actor
from jobs.queries.apps import visible_apps

SHARE_WINDOW = timedelta(minutes=5)  # A node's share of the runs is measured over this long.
LANES = {"call": "Calls", "process": "Processes", "worker": "Python"}
LARGE_OFFSET = 1.0  # Seconds between a node's clock and the database's.


class Card(NamedTuple):
    node: Node
    state: str
    is_live: bool
    lanes: list[tuple[str, int, int]]  # Each lane's label, running runs and capacity.
    app_faults: list[tuple[str, str, bool]]  # Each app, its fault, and whether the node has it.
    runs: int
    share: int
    offset: str
    is_clock_off: bool


def cards(actor: Actor, nodes: Sequence[Node], now: datetime) -> list[Card]:
    apps = {app.name: app.workers for app in visible_apps(actor)}
    running = Run.objects.filter(state=State.RUNNING).values_list("owner", "lane")
    in_use = {(owner, lane): runs for owner, lane, runs in running.annotate(Count("pk"))}
    tallies = Tally.objects.filter(span__in=(10, CHILD_SPAN), start__gte=now - SHARE_WINDOW)
    fired = Counter(dict(tallies.exclude(node="").values_list("node").annotate(Sum("runs"))))
    return [
        Card(
            node,
            _condition(node, now),
            is_live(node),
            [
                (LANES.get(lane, lane), in_use.get((node.pk, lane), 0), size)
                for lane, size in sorted(node.capacity.items())
                if size
            ]
            + [
                (f"App {name}", in_use.get((node.pk, app_lane(name)), 0), apps[name])
                for name in node.apps
                if name in apps
            ],
            [
                (name, fault, name in node.apps)
                for name, fault in node.app_faults.items()
                if name in apps
            ],
            fired[node.name],
            round(100 * fired[node.name] / (fired.total() or 1)),
            f"{round(node.clock_offset * 1000):+,} ms".replace("+0 ms", "In step"),
            abs(node.clock_offset) > LARGE_OFFSET,
        )
        for node in nodes
    ]


def _condition(node: Node, now: datetime) -> str:
    """Its state, unless it is alive and has missed a heartbeat or can't work."""
    silence = (now - node.last_heartbeat).total_seconds()
    if is_live(node) and silence > 2 * settings.HEARTBEAT_SECONDS:
        return "silent"
    return "unable" if is_live(node) and node.fault else node.state
