"""Pause a restored cluster and hold its work; release held runs, or drop them."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Greatest, Now

from jobs.alerts.checks import newest_run
from jobs.engine import holding, replanning
from jobs.engine.sql import News, announce, database_now
from jobs.models import Hold, Job, Pause, Role, Run
from jobs.models.job import pause_changed
from jobs.operations import reschedule
from jobs.operations.access import EVERY_GROUP, Actor, audit
from jobs.operations.running import stop_runs
from jobs.queries.held import all_held, held_runs
from jobs.schedules.words import counted
from jobs.specs.held import HeldFilter

BATCH = 2000  # Each is a transaction, so that no job stays locked for long.


@reschedule.editing()
def pause_restored(last_seen: datetime | None) -> None:
    """`last_seen` is about when the backup was made, if that is known."""
    jobs = reschedule.lock_every_job()
    newest = newest_run()
    holding.end_running(last_seen or database_now())
    holding.judge_overdue(database_now())

    pause, is_new = Pause.objects.get_or_create({"by": holding.BY_A_RESTORE}, group=EVERY_GROUP)
    holds = reschedule.update_held(jobs)
    triggers = reschedule.with_other_pause(reschedule.lock_triggers(jobs), holds)
    now = replanning.stop(triggers)
    holding.skip_missed(Run.objects.filter(pk__gt=newest))
    holding.hold_waiting(now)  # Before `restart`, which skips the slots of a paused job.
    reschedule.set_pauses(triggers, holds)
    reschedule.restart(triggers, now)
    Pause.objects.filter(pk=pause.pk).update(restored_at=now)
    if is_new:
        audit([Actor(pause.by, "database").did("paused", pause)])
        pause_changed.send(Pause, pause=pause, paused=True, by=pause.by)


def release(actor: Actor, wanted: HeldFilter) -> int:
    """Let them start, now or when their jobs are resumed. Gives how many there were."""
    return _in_batches(actor, wanted, "released", _release)


def drop(actor: Actor, wanted: HeldFilter) -> int:
    """Cancel them. Gives how many there were."""
    reason = f"dropped by {actor.name}{holding.AFTER_A_RESTORE}"
    return _in_batches(actor, wanted, "dropped", lambda runs, _: stop_runs(runs, reason))


def _release(runs: QuerySet[Run], jobs: Sequence[Job]) -> None:
    runs.update(due_at=Greatest("due_at", Now()))  # The time that it was held is not lateness.
    runs.filter(job__in=[job for job in jobs if not job.held]).update(held=False)
    announce(News.RUNS)


def _in_batches(
    actor: Actor,
    wanted: HeldFilter,
    verb: str,
    act: Callable[[QuerySet[Run], Sequence[Job]], object],
) -> int:
    actor.require_somewhere(Role.OPERATOR)
    chosen = held_runs(actor, wanted).order_by("scheduled_for", "pk")
    rows, done = list(chosen.values_list("pk", "job", "job__group")), 0
    actor.require(Role.OPERATOR, {group for *_, group in rows})
    for start in range(0, len(rows), BATCH):
        batch = {pk: job for pk, job, _ in rows[start : start + BATCH]}
        with transaction.atomic():
            jobs = reschedule.lock_jobs(batch.values())
            ids = list(all_held().filter(pk__in=batch).values_list("pk", flat=True))
            Hold.objects.filter(run__in=ids).delete()
            act(Run.objects.filter(pk__in=ids), jobs)
            counts = Counter(batch[pk] for pk in ids)
            audit(actor.did(verb, counted(n, "held run"), Job(pk=pk)) for pk, n in counts.items())
        done += len(ids)
    return done
