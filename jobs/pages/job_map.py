"""The jobs that a job follows and that follow it, as a graph."""

from collections import defaultdict

from django.db.models import Q

from jobs.models import Job, Trigger
from jobs.pages.context import Context
from jobs.pages.workflow_graph import Graph, GraphStep, lay_out
from jobs.templatetags.components import job_state, job_url

FARTHEST, MOST_AT_A_DISTANCE = 3, 60
OUTCOMES = {"success": "on success", "failure": "on failure", "any": "on any outcome"}


def job_map(context: Context, job: Job) -> Graph | None:
    """It stops at a job that the user may not view, and gives no sign of it."""
    if not (links := _links(context, job)):
        return None
    into = defaultdict[int, list[Trigger]](list)
    for link in links:
        into[link.job_id].append(link)
    ids = {pk for link in links for pk in (link.job_id, link.follows_id) if pk}
    jobs = Job.objects.only("group", "name", "failures", "held", "deleted_at")
    by_id = {each.pk: each for each in jobs.filter(pk__in=ids).prefetch_related("triggers")}
    steps = []
    for pk, each in by_id.items():
        leaders = [by_id[t.follows_id] for t in into[pk] if t.follows_id in by_id]
        outcomes = {t.definition.get("outcome", "success") for t in into[pk]}
        steps.append(
            GraphStep(
                str(each),
                [*map(str, leaders)],
                state=job_state(each),
                note=", ".join(words for key, words in OUTCOMES.items() if key in outcomes),
                link=job_url(each),
                is_selected=pk == job.pk,
            )
        )
    return lay_out(steps, draws_every_need=True)  # Each trigger starts a run of its own.


def _links(context: Context, job: Job) -> set[Trigger]:
    visible = Trigger.objects.filter(job__in=context.jobs, follows__in=context.jobs)
    links, above, below = set[Trigger](), {job.pk}, {job.pk}
    for _ in range(FARTHEST):
        found = set(visible.filter(Q(job__in=above) | Q(follows__in=below))[:MOST_AT_A_DISTANCE])
        links |= found
        above = {link.follows_id for link in found if link.job_id in above and link.follows_id}
        below = {link.job_id for link in found if link.follows_id in below}
    return links
