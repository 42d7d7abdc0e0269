"""Pools, and how full they are."""

from django.db.models import Count
from django.http import HttpResponse

from jobs.engine.overdue import due_by
from jobs.exceptions import Invalid
from jobs.models import Pool, State
from jobs.operations.pools import delete_pools, save_pools
from jobs.pages.context import Context, action, form_page


@form_page
def pool_list(context: Context) -> HttpResponse:
    errors = []
    if context.posted is not None:
        name = context.posted.get("name", "")
        try:
            limits = {key: context.posted.get(key, "").strip() or None for key in ("size", "rate")}
            save_pools(context.actor, {name: limits})
            return context.done(f"Saved the pool {name}.", context.request.path)
        except Invalid as invalid:
            errors = [text for _, text in invalid.problems]
    due = context.actor.visible(due_by(context.now), "job__group")
    jobs, running, waiting = (
        dict(rows.exclude(pool="").order_by().values_list("pool").annotate(Count("pk")))
        for rows in (context.jobs, context.runs.filter(state=State.RUNNING), due)
    )
    pools = [
        (pool, jobs.get(pool.name, 0), running.get(pool.name, 0), waiting.get(pool.name, 0))
        for pool in Pool.objects.all()
    ]
    return context.show(
        "jobs/pools.html", pools=pools, errors=errors, typed=context.posted or context.query
    )


@action
def delete(context: Context) -> HttpResponse:
    delete_pools(context.actor, list(Pool.objects.filter(pk__in=context.ids("pool"))))
    return context.done("Deleted the pool.")
