"""The leader removes old history, a statement at a time."""

import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.contrib.sessions.models import Session
from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.functions import Now
from pydantic_core import to_json

from cluster.consumer.models import RECEIPTS_KEPT, DeadLetter, Receipt
from cluster.database.statements import (
    brief_transaction,
    in_one_trip,
)
from cluster.models import Event, Node
from cluster.monitoring import totals
from jobs.engine.pruning import KEPT_AT_LEAST, KEYS_HOLD_FOR, REMOVE, SURVEY, Edges
from jobs.engine.reservations import spent_marks
from jobs.models import Delivery, Message, Retention, Run, State, Task, Workflow
from jobs.models.run import FAILURES
from jobs.models.version import expired_versions

BATCH = 2000
SWEEP_SECONDS = 20  # The shortest wait between two sweeps of the runs.
SURVEY_SHARE = 0.05  # Of the time, at most: a large history is surveyed less often.
SURVEY_SECONDS = 0.05  # A survey takes as many jobs as fit in about this.
MOST_JOBS = 2048
TIDY_SECONDS = 3600
NODES_KEPT = timedelta(days=7)

# Charts outlive the rows because no row goes before it has been tallied.
REMOVE_COUNTED = REMOVE.format(
    counted="""id + 0 <= (SELECT passed FROM cluster_tallymark)
    AND id NOT IN (SELECT unnest(unfinished) FROM cluster_tallymark)"""
)


class Sweeper:
    """Each step is one statement, and yields how many rows it removed."""

    def __init__(self) -> None:
        self.jobs = 16
        self.surveying = 0.0  # Seconds, in the last sweep.

    def sweep(self) -> Iterator[int]:
        limits = dict(Retention.current()) | {
            "grace": KEPT_AT_LEAST,
            "keys_hold_for": KEYS_HOLD_FOR,
        }
        after, self.surveying = 0, 0
        while True:
            asked = self.jobs
            surveyed = self._survey(limits | {"after": after, "jobs": asked})
            yield 0
            yield from _remove([edges for edges in surveyed if edges.oldest], limits)
            if len(surveyed) < asked:
                yield from _remove_children()
                return
            after = max(edges.job for edges in surveyed)

    def rest(self) -> float:
        """Seconds until the next sweep."""
        return max(SWEEP_SECONDS, self.surveying / SURVEY_SHARE)

    def _survey(self, values: dict[str, Any]) -> list[Edges]:
        began, asked = time.monotonic(), self.jobs
        self.jobs = max(1, asked // 8)  # Which stands if the statement times out.
        [rows] = in_one_trip([SURVEY], values)
        took = time.monotonic() - began
        self.surveying += took
        self.jobs = max(1, min(int(asked * SURVEY_SECONDS / took), asked * 2, MOST_JOBS))
        return [Edges(*row) for row in rows]


def _remove(jobs: list[Edges], limits: dict[str, Any]) -> Iterator[int]:
    while jobs:
        values = limits | {"edges": to_json(jobs).decode(), "batch": BATCH}
        [rows] = in_one_trip([REMOVE_COUNTED], values)
        yield (removed := sum(count for _, _, count in rows))
        if removed < BATCH:
            return
        last_job, reached, _ = max(rows)
        jobs = [edges for edges in jobs if edges.job >= last_job]
        jobs[0].oldest = reached


def _remove_children() -> Iterator[int]:
    """Apart from their parents, since one of those can have a great many."""
    pruned = Workflow.objects.filter(is_pruned=True)
    yield from _delete_in_batches(Run.objects.filter(parent__in=pruned.values("pk")))
    yield from _delete_in_batches(pruned)


def tidy() -> Iterator[int]:
    """Everything else that would grow for ever. The audit log stays whole."""
    retention = Retention.current()
    age = retention.failures_max_age
    tasks = Task.objects.exclude(Exists(Run.objects.filter(slot=OuterRef("slot"))))
    totals.roll_up()
    expired: list[QuerySet[Any]] = [
        Node.objects.filter(ended_at__lt=Now() - NODES_KEPT),
        Event.objects.filter(at__lt=Now() - age),
        Message.objects.filter(created_at__lt=Now() - age, next_try=None),
        tasks.filter(
            outcome__in=(State.SUCCEEDED, State.CANCELLED), at__lt=Now() - retention.max_age
        ),
        tasks.filter(outcome__in=(*FAILURES, State.EXPIRED), at__lt=Now() - age),
        # One that was for a far date would otherwise stay until then.
        tasks.filter(outcome=State.CANCELLED, at__gt=Now(), created_at__lt=Now() - age),
        Receipt.objects.filter(at__lt=Now() - RECEIPTS_KEPT),
        DeadLetter.objects.filter(at__lt=Now() - age),
        Delivery.objects.filter(at__lt=Now() - age),
        expired_versions(age),
        Session.objects.filter(expire_date__lt=Now()),
    ]
    for rows in expired:
        yield from _delete_in_batches(rows)


def prune_marks() -> Iterator[int]:
    return _delete_in_batches(spent_marks())


def _delete_in_batches(rows: QuerySet[Any]) -> Iterator[int]:
    removed = BATCH
    while removed == BATCH:
        with brief_transaction():
            batch = list(rows.order_by().values_list("pk", flat=True)[:BATCH])
            rows.filter(pk__in=batch).delete()
        yield (removed := len(batch))
