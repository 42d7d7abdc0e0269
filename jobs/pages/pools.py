"""Pools, and how full they are."""

from django.db.models import Count
from django.http import HttpResponse

from jobs.engine.overdue import due_by
from jobs.models import Pool, State
from jobs.operations import sharing
from jobs.pages.visits import Visit, action, form_page
from jobs.problems import Invalid


@form_page
def pool_list(visit: Visit) -> HttpResponse:
    errors = []
    if visit.posted is not None:
        name = visit.posted.get("name", "")
        try:
            sharing.save_pools(visit.actor, {name: visit.posted.get("size", "")})  # type: ignore[dict-item]
            return visit.done(f"Saved the pool {name}.", visit.request.path)
        except Invalid as invalid:
            errors = [f"{'Name' if p[1:] else 'Size'}: {text}" for p, text in invalid.problems]
    due = visit.actor.visible(due_by(visit.now), "job__group")
    jobs, running, waiting = (
        dict(rows.exclude(pool="").order_by().values_list("pool").annotate(Count("pk")))
        for rows in (visit.jobs, visit.runs.filter(state=State.RUNNING), due)
    )
    pools = [
        (pool, jobs.get(pool.name, 0), running.get(pool.name, 0), waiting.get(pool.name, 0))
        for pool in Pool.objects.all()
    ]
    return visit.show(
        "jobs/pools.html", pools=pools, errors=errors, typed=visit.posted or visit.query
    )


@action
def delete(visit: Visit) -> HttpResponse:
    sharing.delete_pools(visit.actor, list(Pool.objects.filter(pk__in=visit.ids("pool"))))
    return visit.done("Deleted the pool.")
