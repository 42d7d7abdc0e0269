"""Runs that seem to have hung: they keep their job's slots from running, for longer than usual.

Nothing fails meanwhile, so without this the job would look well. The overview, the alerts and the
metrics all ask here.
"""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.contrib.postgres.expressions import ArraySubquery
from django.db.models import Exists, F, OuterRef, Prefetch, Q, QuerySet

from jobs.engine.overdue import same_job
from jobs.engine.sql import in_index_order
from jobs.models import Cause, Job, Run, State, Trigger
from jobs.models.run import IS_RUNNING
from jobs.schedules import DelayTrigger
from jobs.schedules.elapsed import duration
from jobs.schedules.words import counted

SHORTEST = timedelta(seconds=15)
# One slow run may hold up a slot or two. But a daily job must not need three days to be noticed.
FEWEST_SLOTS, ONE_SLOT_AFTER = 3, timedelta(hours=1)
TIMES_USUAL, SUCCESSES_COMPARED = 2, 10
MOST_RUNS, MOST_SLOTS = 200, 100


class HungRun(NamedTuple):
    run: Run
    running_for: timedelta
    slots: int

    def __str__(self) -> str:
        slots = f"{MOST_SLOTS}+ slots" if self.slots > MOST_SLOTS else counted(self.slots, "slot")
        return f"has been running for {duration(self.running_for)}, and {slots} could not start"


@in_index_order()
def hung_runs(runs: QuerySet[Run], now: datetime) -> list[HungRun]:
    """Those among `runs` that seem to have hung, the longest first."""
    held_up = same_job(
        Q(state=State.WAITING) | Q(state=State.SKIPPED, reason__contains="(overlap: "),
        cause=Cause.CLOCK,
        scheduled_for__gt=OuterRef("started_at"),
        scheduled_for__lte=now,
    ).order_by("scheduled_for")
    successes = same_job(state=State.SUCCEEDED, scheduled_for__lte=OuterRef("scheduled_for"))
    took = successes.order_by("-scheduled_for").values_list(F("finished_at") - F("started_at"))
    suspects = list(
        runs.filter(IS_RUNNING, started_at__lt=now - SHORTEST)
        .filter(Q(Exists(held_up), exclusive=True) | Q(cause=Cause.DELAY))
        .annotate(
            held_up=ArraySubquery(held_up.values("count")[: MOST_SLOTS + 1]),
            usual=ArraySubquery(took[:SUCCESSES_COMPARED]),
        )
        # For a join, PostgreSQL would read every job.
        .prefetch_related(Prefetch("job", Job.with_deleted.only("group", "name").order_by()))
        .only("started_at", "node", "cause", "trigger", "job")
        .order_by("started_at")[:MOST_RUNS]
    )
    delays = Trigger.objects.in_bulk({r.trigger_id for r in suspects if r.cause == Cause.DELAY})
    found = []
    for run in suspects:
        running_for = now - (run.started_at or now)
        slots = sum(run.held_up) or _delays_in(running_for, delays.get(run.trigger_id))
        enough = 1 if running_for > ONE_SLOT_AFTER else FEWEST_SLOTS
        if slots >= enough and all(running_for > TIMES_USUAL * each for each in run.usual if each):
            found.append(HungRun(run, running_for, slots))
    return found


def _delays_in(span: timedelta, trigger: Trigger | None) -> int:
    """A fixed delay makes no slot while its run goes on. This many would have fitted."""
    try:
        spec = trigger and trigger.spec
    except ValueError:  # A definition that can't be read must not hide other jobs' trouble.
        return 0
    return span // spec.delay if isinstance(spec, DelayTrigger) else 0
