"""The home page: what needs attention, trends, and what is running or due next."""

from django.http import HttpResponse

from cluster.attention.items import Survey
from cluster.monitoring.nodes import is_live
from cluster.pages.attention import attention_lists
from cluster.pages.trends import PERIODS, Trends, usual_period
from jobs.models import Role, State
from jobs.pages.context import Context, page
from jobs.pages.upcoming import next_up
from jobs.queries.steps import how_far

LISTED, MOST_COUNTED = 6, 1000


@page
def overview(context: Context) -> HttpResponse:
    survey = Survey(context.actor, context.now)
    nodes, (attention, acknowledged) = survey.nodes, attention_lists(survey)
    asked = context.query.get("period", "")
    period = asked if asked in PERIODS else usual_period(context.now)
    running = context.runs.filter(state=State.RUNNING, parent=None)
    listed = list(running.prefetch_related("job", "task").order_by("started_at")[:LISTED])
    # Runs end within milliseconds, so a count of its own would often disagree with a short list.
    more = running[LISTED : MOST_COUNTED + 1].count() if len(listed) == LISTED else 0
    progress = how_far(listed)
    return context.show(
        "overview/page.html",
        attention=attention,
        acknowledged=acknowledged,
        alive=sum(map(is_live, nodes)),
        leader=next((node for node in nodes if node.leader), None),
        job_count=context.jobs.count(),
        # Tallies are not split by group, so only a viewer of every group sees the trends.
        trends=Trends(PERIODS[period], context.now) if context.actor.may(Role.VIEWER) else None,
        periods=PERIODS,
        period=period,
        running=[(run, progress.get(run.pk)) for run in listed],
        running_count=len(listed) + more,
        next_up=next_up(context, LISTED),
    )
