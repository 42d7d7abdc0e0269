from django.http import HttpResponse

from cluster.pages.concerns import MOST_COUNTED, concerns
from cluster.pages.nodes import is_live, recent_nodes
from cluster.pages.trends import PERIODS, Trends, usual_period
from jobs.models import Role, State
from jobs.pages.upcoming import next_up
from jobs.pages.visits import Visit, page

LISTED = 6


@page
def overview(visit: Visit) -> HttpResponse:
    nodes = recent_nodes(visit.now)
    asked = visit.query.get("period", "")
    period = asked if asked in PERIODS else usual_period(visit.now)
    running = visit.runs.filter(state=State.RUNNING)
    return visit.show(
        "overview/page.html",
        concerns=concerns(visit, nodes),
        alive=sum(map(is_live, nodes)),
        leader=next((node for node in nodes if node.leader), None),
        job_count=visit.jobs.count(),
        # Tallies know no groups, so they are only for those who may see every one.
        trends=Trends(PERIODS[period], visit.now) if visit.actor.may(Role.VIEWER) else None,
        periods=PERIODS,
        period=period,
        running=running.prefetch_related("job", "task").order_by("started_at")[:LISTED],
        running_count=running[: MOST_COUNTED + 1].count(),
        next_up=next_up(visit, LISTED),
    )
