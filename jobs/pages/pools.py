"""Pools, and how full they are."""

from collections import Counter

from django.db.models import Count, Func, JSONField, Value
from django.http import HttpResponse

from jobs.actions.base import Lane
from jobs.engine.overdue import due_by
from jobs.models import Pool, Role, State
from jobs.operations.pools import delete_pools
from jobs.pages.context import Context, action, edit_page
from jobs.pages.spec_forms import PoolForm
from jobs.queries.connections import with_pool_used


@edit_page
def pool_list(context: Context) -> HttpResponse:
    if context.posted is not None:
        context.actor.require(Role.EDITOR)
    stored = list(Pool.objects.all())
    changing = next((pool for pool in stored if pool.name == context.query.get("name")), None)
    form = PoolForm(context.actor, context.posted, changing)
    if saved := form.save():
        return context.done(f"Saved the pool {saved}.", context.request.path)
    if changing:
        form.fields["size"].widget.attrs["autofocus"] = True
    due = context.actor.visible(due_by(context.now), "job__group")
    jobs = dict(with_pool_used(context.jobs).order_by().values_list("used").annotate(Count("pk")))
    running, waiting = (
        dict(rows.exclude(pool="").order_by().values_list("pool").annotate(Count("pk")))
        for rows in (context.runs.filter(state=State.RUNNING), due)
    )
    in_steps = _jobs_with_steps_in_pools(context)
    pools = [
        (pool, jobs.get(name, 0) + in_steps[name], running.get(name, 0), waiting.get(name, 0))
        for name, pool in ((pool.name, pool) for pool in stored)
    ]
    return context.show("jobs/pools.html", pools=pools, form=form)


def _jobs_with_steps_in_pools(context: Context) -> Counter[str]:
    path = Value("$.steps[*].pool")
    pools = Func("definition", path, function="jsonb_path_query_array", output_field=JSONField())
    named = context.jobs.filter(lane=Lane.WORKFLOW).order_by().values_list(pools, flat=True)
    return Counter(name for names in named for name in set(names))


@action
def delete(context: Context) -> HttpResponse:
    delete_pools(context.actor, list(Pool.objects.filter(pk__in=context.ids("pool"))))
    return context.done("Deleted the pool.")
