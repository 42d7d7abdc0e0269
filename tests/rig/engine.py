"""The engine's steps, called directly, with time moved by editing the rows."""

from datetime import timedelta

from django.db import transaction
from django.db.models import F

from cluster.duties import planner
from cluster.duties.overdue import judge
from cluster.duties.snapshot import take_snapshot
from cluster.models import IS_ALIVE, Node
from cluster.runner.postgres.claims import claim, mark_started
from cluster.runner.store import ClaimQueue, Demand
from jobs.engine.finishing import finish
from jobs.engine.results import Result
from jobs.engine.sql import database_now, update_each
from jobs.models import Run, Trigger


def node(name="a", **fields):
    now, hour = database_now(), timedelta(hours=1)
    lease = {"expires_at": now + hour, "steady_since": now - hour}
    return Node.objects.create(name=name, pid=1, **lease | fields)


def lead():
    """One pass of the leader."""
    Node.objects.filter(IS_ALIVE).update(last_heartbeat=database_now())
    judge(database_now(), take_snapshot())
    while planner.plan_batch():
        pass
    planner.record_pauses()


def reserve(by, limit=100, lane="process", pool=""):
    return claim(by, ClaimQueue(lane, pool), Demand(limit, out_of_turn=True))


def take(by, *limit, **queue):
    """Reserve runs, and mark them as started."""
    started = mark_started(by, reserve(by, *limit, **queue))
    return list(Run.objects.filter(pk__in=started).order_by("scheduled_for"))


def end(run, state="succeeded"):
    with transaction.atomic():
        return finish([Result(run.pk, run.owner, state, database_now())])


def go_back(**span):
    """As if everything so far had happened that much earlier."""
    span = timedelta(**span)
    triggers = list(Trigger.objects.all())
    for trigger in triggers:  # Slots keep their ids.
        offset = trigger.offset if trigger.first_offset is None else trigger.first_offset
        trigger.first_anchor = trigger.first_anchor or trigger.anchor
        trigger.first_offset = offset + span
    update_each(triggers, "first_anchor", "first_offset")
    cursors = ("anchor", "next_at", "paused_from", "edited_at", "accounted_until")
    Trigger.objects.update(**{column: F(column) - span for column in cursors})
    instants = ("scheduled_for", "due_at", "misfire_at", "last_slot", "started_at", "finished_at")
    Run.objects.update(**{column: F(column) - span for column in instants})
