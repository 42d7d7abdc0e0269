"""Finding the runs that a restore holds."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Count, Max, Min, QuerySet

from jobs.models import Cause, Hold, Job, Pause, Role, Run, State
from jobs.operations.access import EVERY_GROUP, Actor
from jobs.queries.jobs import find_job
from jobs.queries.rows import RunRow, run_rows
from jobs.schedules.words import counted
from jobs.specs.held import HeldFilter, HeldKind

KINDS: dict[str, HeldKind] = {
    Cause.CATCH_UP: "slot",
    Cause.DELAY: "slot",
    Cause.RECOVERY: "started",
    Cause.RETRY: "retry",
    Cause.TASK: "task",
    Cause.FOLLOWER: "follower",
    Cause.WEBHOOK: "webhook",
    Cause.BACKFILL: "backfill",
    Cause.MANUAL: "manual",
}


class HeldRow(RunRow):
    kind: str


def kind_of(cause: str) -> str:
    return KINDS.get(cause, cause)


def all_held() -> QuerySet[Run]:
    return Run.objects.filter(pk__in=Hold.objects.values("run"), state=State.WAITING)


def held_runs(actor: Actor, wanted: HeldFilter | None = None) -> QuerySet[Run]:
    """Those that the actor may view."""
    runs, wanted = actor.visible(all_held(), "job__group"), wanted or HeldFilter()
    if wanted.group:
        actor.require(Role.VIEWER, [wanted.group])
    conditions = {
        "job__in": [find_job(actor, key, include_deleted=True) for key in wanted.jobs],
        "job__group": wanted.group,
        "cause__in": [cause for cause, kind in KINDS.items() if kind == wanted.kind],
        "due_at__gte": wanted.since,
        "due_at__lte": wanted.until,
        "pk__in": wanted.runs,
    }
    return runs.filter(**{lookup: value for lookup, value in conditions.items() if value})


def held_rows(runs: QuerySet[Run]) -> list[HeldRow]:
    rows = run_rows(runs.order_by("due_at", "pk"))
    return [HeldRow(**row, kind=kind_of(row["cause"])) for row in rows]


def released(count: int) -> str:
    """The news of a release, which must not suggest that anything has started."""
    is_paused = count and Pause.objects.filter(group=EVERY_GROUP).exists()
    later = " Nothing starts until the cluster is resumed." if is_paused else ""
    return f"Released {counted(count, 'run')}.{later}"


def dropped(count: int) -> str:
    return f"Dropped {counted(count, 'run')}."


def still_held(actor: Actor) -> str:
    """A sentence for whoever has resumed the cluster. Empty if nothing is held."""
    if not (count := held_runs(actor).count()):
        return ""
    return f"A restore still holds {counted(count, 'run')}, for someone to release or drop."


@dataclass
class HeldOfJob:
    job: Job
    first: datetime
    last: datetime
    kinds: Counter[str] = field(default_factory=Counter)

    @property
    def key(self) -> str:
        return str(self.job)


def by_job(runs: QuerySet[Run], most: int) -> list[HeldOfJob]:
    """The first so many jobs, by name."""
    its_jobs = Job.with_deleted.filter(pk__in=runs.values("job"))
    jobs = {job.pk: job for job in its_jobs.defer("definition", "work")[:most]}
    alike = runs.filter(job__in=jobs).values_list("job", "cause")
    found: dict[int, HeldOfJob] = {}
    for pk, cause, count, first, last in alike.annotate(Count("pk"), Min("due_at"), Max("due_at")):
        held = found.setdefault(pk, HeldOfJob(jobs[pk], first, last))
        held.first, held.last = min(held.first, first), max(held.last, last)
        held.kinds[kind_of(cause)] += count
    return [found[pk] for pk in jobs if pk in found]
