"""The cluster: who leads, who is alive, who fired what, and what happened at the last failover."""

from django.http import HttpResponse

from cluster import operations
from cluster.attention.findings import findings
from cluster.attention.items import Survey
from cluster.database.health import replication
from cluster.models import Event, Leadership
from cluster.monitoring.broker import broker
from cluster.monitoring.nodes import is_live, recent_nodes
from cluster.operations import set_draining
from cluster.pages.database import health
from cluster.pages.failover import last_failover
from cluster.pages.nodes import cards
from cluster.pages.timeline import FLAGS, WINDOWS, Timeline
from jobs.pages.context import Context, action, page

EVENTS_SHOWN, EVENTS_PER_PAGE = 8, 100
TONES = {kind: tone for kind, (tone, _) in FLAGS.items()} | {Event.Kind.RUNS_LOST: "bad"}


def _with_tones(events: list[Event]) -> list[tuple[Event, str]]:
    return [(event, TONES.get(event.kind, "idle")) for event in events]  # type: ignore[call-overload]


@page
def cluster(context: Context) -> HttpResponse:
    nodes = recent_nodes(context.now)
    window = asked if (asked := context.query.get("window", "")) in WINDOWS else "1m"
    standbys = findings(Survey(context.actor, context.now), ["standbys"])
    return context.show(
        "cluster/page.html",
        cards=cards(context.actor, nodes, context.now),
        alive=sum(map(is_live, nodes)),
        dead=sum(node.state == "dead" for node in nodes),
        leader=next((node for node in nodes if node.leader), None),
        leadership=Leadership.objects.first(),
        timeline=Timeline(context, nodes, WINDOWS[window][1]),
        windows=WINDOWS,
        window=window,
        failover=last_failover(context),
        events=_with_tones(list(Event.objects.all()[:EVENTS_SHOWN])),
        database=health(),
        broker=broker(context.actor, context.now),
        replication=replication(),
        lost_standby=next((found.item for found in standbys if found.is_listed), None),
    )


@page
def event_log(context: Context) -> HttpResponse:
    events = Event.objects.order_by("-pk")
    if (before := context.query.get("before", "")[:18]).isdecimal():
        events = events.filter(pk__lt=int(before))
    shown = list(events[: EVENTS_PER_PAGE + 1])
    older = shown[-2].pk if len(shown) > EVENTS_PER_PAGE else None
    return context.show(
        "cluster/event_log.html", events=_with_tones(shown[:EVENTS_PER_PAGE]), older=older
    )


@action
def drain(context: Context, draining: bool) -> HttpResponse:
    name = context.request.POST.get("node", "")
    set_draining(context.actor, name, draining)
    outcome = "will finish its runs and take no more" if draining else "takes runs again"
    return context.done(f"{name} {outcome}.")


@action
def dismiss(context: Context) -> HttpResponse:
    name = context.request.POST.get("node", "")
    operations.dismiss(context.actor, name)
    return context.done(f"Dismissed {name}. It is listed again if it comes back.")
