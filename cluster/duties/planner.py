"""The leader writes runs ahead of their time, so that only a claim is left for the instant."""

import time
from datetime import timedelta

from django.db.models import QuerySet
from django.db.models.functions import Now

from cluster.database.statements import brief_transaction
from cluster.node.heartbeat import LEASE
from jobs.engine import pauses, planning, tasks
from jobs.engine.sql import database_now
from jobs.models import Task, Trigger
from jobs.models.job import AWAITS_PAUSE_ROW

# Longer than a change of leader plus the timeout that frees a frozen leader's locks.
HORIZON = LEASE + timedelta(seconds=10)
NOTICED_AFTER = timedelta(seconds=0.25)  # By then a run that nothing holds back has started.
# Once the leader is this far behind, every node that could lead plans too.
BEHIND = timedelta(seconds=3)
BATCH = 1000


def unplanned(within: timedelta = HORIZON) -> QuerySet[Trigger]:
    return Trigger.objects.filter(next_at__lte=Now() + within, error="").order_by("next_at")


@brief_transaction()
def plan_batch() -> bool:
    """Whether there may be more to plan."""
    triggers = list(unplanned().select_for_update(skip_locked=True, no_key=True)[:BATCH])
    now = database_now()
    planning.plan(triggers, now, now + HORIZON, planning.BATCH_SECONDS)
    unfinished = (t.next_at and t.next_at <= now + HORIZON and not t.error for t in triggers)
    return len(triggers) == BATCH or any(unfinished)


def unplanned_tasks() -> QuerySet[Task]:
    return Task.objects.filter(planned=False, at__lte=Now() + HORIZON).order_by("at")


@brief_transaction()
def plan_tasks() -> bool:
    """Whether there may be more to plan."""
    locked = unplanned_tasks().select_for_update(skip_locked=True, no_key=True)
    deadline, in_edit = time.monotonic() + planning.BATCH_SECONDS, set[int]()
    while True:
        batch = list(locked.exclude(job__in=in_edit).defer("definition", "work")[:BATCH])
        passed_over = tasks.plan(batch, database_now())
        if not passed_over or len(batch) < BATCH or time.monotonic() > deadline:
            return len(batch) == BATCH
        in_edit |= passed_over


@brief_transaction()
def record_pauses() -> bool:
    """Whether there may be more to record."""
    due = Trigger.objects.filter(AWAITS_PAUSE_ROW, paused_from__lte=Now()).order_by("paused_from")
    if triggers := list(due.select_for_update(skip_locked=True, no_key=True)[:BATCH]):
        pauses.open_rows(triggers, database_now())
    return len(triggers) == BATCH


@brief_transaction()
def retry_broken() -> None:
    """What one leader could not compute, such as a new time zone, it or the next may now."""
    broken = Trigger.objects.filter(next_at__lte=Now() + HORIZON).exclude(error="")
    if triggers := list(broken.select_for_update(skip_locked=True, no_key=True)[:BATCH]):
        now = database_now()
        planning.plan(triggers, now, now + HORIZON, planning.BATCH_SECONDS)
