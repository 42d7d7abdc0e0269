"""Checks of the nodes."""

from collections.abc import Iterator

from django.db.models import Max
from django.urls import reverse_lazy

from cluster.attention.items import Item, Survey
from cluster.models import Event, NodeRole
from cluster.monitoring.nodes import SHOWN_FOR, is_live
from cluster.monitoring.turnover import usual_number
from jobs.schedules.elapsed import duration
from jobs.schedules.words import counted, listed

CLUSTER = reverse_lazy("cluster")


def leadership(survey: Survey) -> Iterator[Item]:
    if not (live := [node for node in survey.nodes if is_live(node)]):
        yield Item("bad", "No node is running", "Nothing fires until one is started.", CLUSTER)
        return
    if not any(node.leader for node in live):
        yield Item("bad", "No node is leading", "Nothing new is being planned.", CLUSTER, "leader")
    if not any(node.state == "alive" and node.role != NodeRole.SCHEDULER for node in live):
        detail = "Every live node is draining, or only schedules."
        yield Item("bad", "No node takes runs", detail, CLUSTER, "worker")


def dead(survey: Survey) -> Iterator[Item]:
    for node in survey.nodes:
        if node.state == "dead":
            detail = f"Its last heartbeat was {duration(survey.now - node.last_heartbeat)} ago."
            detail += " Start it again, or dismiss it." if node.ended_at else ""
            yield Item("bad", f"{node} is dead", detail, CLUSTER, node.name, at=node.last_heartbeat)


def unable(survey: Survey) -> Iterator[Item]:
    for node in survey.nodes:
        if is_live(node) and node.fault:
            yield Item("bad", f"{node} can't work", node.fault, CLUSTER, node.name)


def drained(survey: Survey) -> Iterator[Item]:
    names = [node.name for node in survey.nodes if is_live(node) and node.draining]
    drains = Event.objects.filter(
        kind=Event.Kind.DRAINED, node__in=names, at__gt=survey.now - SHOWN_FOR
    )
    latest = dict(drains.order_by().values_list("node").annotate(Max("at")))
    for name in dict.fromkeys(names):
        detail = "It takes no runs until it is undrained."
        yield Item("warn", f"{name} is drained", detail, CLUSTER, name, at=latest.get(name))


def fewer(survey: Survey) -> Iterator[Item]:
    """Nodes that were stopped and not replaced, by any name. A dead one has its own item."""
    stopped = [node for node in survey.nodes if node.state == "stopped"]
    if not (stopped and (live := sum(map(is_live, survey.nodes)))):
        return
    stopped.sort(key=lambda node: node.last_heartbeat, reverse=True)
    last_stop = stopped[0].ended_at or stopped[0].last_heartbeat
    usual = usual_number(survey.now)
    if (missing := usual - (len(survey.nodes) - len(stopped))) > 0:
        names = [node.name for node in stopped[:missing]]
        names[3:] = [counted(len(names) - 3, "other")] if names[3:] else []
        title = f"Only {live:,} of the usual {usual:,} nodes {'is' if live == 1 else 'are'} running"
        detail = f"No node has replaced {listed(names, 'or')}, which stopped."
        yield Item("warn", title, detail, CLUSTER, at=last_stop, is_over=True)
