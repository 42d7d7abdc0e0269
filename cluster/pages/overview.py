"""The home page: what needs attention, trends, and what is running or due next."""

from django.http import HttpResponse

from cluster.pages.attention import MOST_COUNTED, needing_attention
from cluster.pages.nodes import is_live, recent_nodes
from cluster.pages.trends import PERIODS, Trends, usual_period
from jobs.models import Role, State
from jobs.pages.context import Context, page
from jobs.pages.upcoming import next_up

LISTED = 6


@page
def overview(context: Context) -> HttpResponse:
    nodes = recent_nodes(context.now)
    asked = context.query.get("period", "")
    period = asked if asked in PERIODS else usual_period(context.now)
    running = context.runs.filter(state=State.RUNNING)
    return context.show(
        "overview/page.html",
        attention=needing_attention(context, nodes),
        alive=sum(map(is_live, nodes)),
        leader=next((node for node in nodes if node.leader), None),
        job_count=context.jobs.count(),
        # Tallies are not split by group, so only a viewer of every group sees the trends.
        trends=Trends(PERIODS[period], context.now) if context.actor.may(Role.VIEWER) else None,
        periods=PERIODS,
        period=period,
        running=running.prefetch_related("job", "task").order_by("started_at")[:LISTED],
        running_count=running[: MOST_COUNTED + 1].count(),
        next_up=next_up(context, LISTED),
    )
