"""The engine's steps, called directly, with time moved by editing the rows."""

from datetime import timedelta

from django.db import transaction
from django.db.models import F

from cluster.duties import planner
from cluster.duties.overdue import judge
from cluster.duties.snapshot import take_snapshot
from cluster.models import Node
from cluster.runner.postgres.claims import claim, mark_started
from cluster.runner.store import ClaimQueue, Demand
from jobs.engine.finishing import Result, finish
from jobs.engine.sql import database_now
from jobs.models import Run, Trigger


def node(name="a", **fields):
    expires_at = database_now() + timedelta(hours=1)
    return Node.objects.create(name=name, pid=1, **{"expires_at": expires_at, **fields})


def lead():
    """One pass of the leader."""
    judge(database_now(), take_snapshot())
    while planner.plan_batch():
        pass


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
    Trigger.objects.update(anchor=F("anchor") - span, next_at=F("next_at") - span)
    instants = ("scheduled_for", "due_at", "misfire_at", "last_slot", "started_at", "finished_at")
    Run.objects.update(**{column: F(column) - span for column in instants})
