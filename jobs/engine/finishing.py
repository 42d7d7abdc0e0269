"""The one way a run ends, whoever ends it, with all that follows from that."""

import logging
import random
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import QuerySet

from jobs.alerts.events import alert_about
from jobs.engine import planning, queues
from jobs.engine.slots import NewRun, insert, insert_counted, slot_of
from jobs.engine.sql import END_RUNS, News, announce, database_now, execute, update_each
from jobs.engine.streaks import count_failures
from jobs.models import Cause, Job, Pool, Run, State, Task, Trigger
from jobs.models.run import FAILURES
from jobs.schedules import AfterTrigger, DelayTrigger

log = logging.getLogger(__name__)

MOST_RECOVERIES = 3  # The job itself may be what kills its node.
LONGEST_RETRY_DELAY = timedelta(hours=1)
OUTCOMES = {"success": (State.SUCCEEDED,), "failure": FAILURES, "any": (State.SUCCEEDED, *FAILURES)}


@dataclass(slots=True)
class Result:
    id: int
    owner: int | None  # None ends a run only if it is still waiting.
    state: State
    finished_at: datetime
    reason: str = ""
    # None keeps what was written while it ran.
    started_at: datetime | None = None  # In a burst this is well after its claim.
    command: str | None = None
    code: int | None = None
    output: str | None = None
    # These two are not stored. They only decide about the next attempt.
    retry_after: int = 0
    was_unreachable: bool = False


def finish(results: Sequence[Result]) -> set[int]:
    """The ids of the runs that ended here; the others had ended already or changed hands."""
    ended = execute(END_RUNS, results)
    if eventful := [run_id for run_id, is_eventful, _ in ended if is_eventful]:
        by_id = {result.id: result for result in results}
        _apart(lambda ids: _follow_up({run_id: by_id[run_id] for run_id in ids}), eventful)
    if with_queues := [run_id for run_id, _, has_queue in ended if has_queue]:
        _apart(queues.release, with_queues)
    return {row[0] for row in ended}


def lock_for_finishing(run_ids: Collection[int]) -> set[int]:
    """Lock the rows that ending these runs writes, without waiting; the runs that would have to."""

    def taken(rows: QuerySet[Any]) -> set[int]:
        free = rows.order_by().select_for_update(no_key=True, skip_locked=True)
        return set(rows.values_list("pk", flat=True)) - set(free.values_list("pk", flat=True))

    if not run_ids:
        return set()
    runs = Run.objects.filter(pk__in=run_ids)
    job_of = dict(runs.values_list("pk", "job"))
    jobs = set(job_of.values())
    busy = taken(Job.with_deleted.filter(pk__in=jobs))
    for column, triggers in (
        ("follows", Trigger.objects.filter(follows__in=jobs)),
        ("job", Trigger.objects.filter(job__in=jobs, definition__has_key="delay")),
    ):
        busy.update(triggers.filter(pk__in=taken(triggers)).values_list(column, flat=True))
    return taken(runs) | {run_id for run_id, job_id in job_of.items() if job_id in busy}


def _apart(step: Callable[[list[int]], None], ids: list[int]) -> None:
    """A row that makes the step fail goes without it. Its run ends all the same, as do the rest."""
    try:
        with transaction.atomic():
            step(ids)
    except (OperationalError, InterfaceError):
        raise
    except Exception as error:
        if len(ids) == 1:
            log.error("a run has ended, but what follows from that failed: %r", error)
        else:
            _apart(step, ids[: len(ids) // 2])
            _apart(step, ids[len(ids) // 2 :])


def _follow_up(results: dict[int, Result]) -> None:
    runs = list(Run.objects.filter(pk__in=results).defer("output").order_by("finished_at"))
    now = database_now()
    # Locked, so that a pause or an edit either sees the runs made here or is seen by them.
    locked = Job.with_deleted.select_for_update(no_key=True).order_by("pk")
    jobs = locked.in_bulk({run.job_id for run in runs})
    tasks = Task.objects.in_bulk({run.task_id for run in runs if run.task_id})
    again, settled = [], []
    for run in runs:
        run.job = jobs[run.job_id]
        if task := tasks.get(run.task_id):
            run.task, task.job = task, run.job
        if attempt := _next_attempt(run, results[run.pk], now):
            again.append(attempt)
        else:
            settled.append(run)
    insert(again)
    alert_about(runs, count_failures(settled, now))
    _settle_tasks(settled, now)
    followed = _start_followers(settled, now)
    _restart_delays(settled, now)
    pools = Pool.objects.filter(name__in={run.pool for run in runs if run.pool}, size__gt=0)
    if again or followed or pools.exists():
        announce(News.RUNS)


def _next_attempt(run: Run, result: Result, now: datetime) -> NewRun | None:
    if run.state not in FAILURES or run.stop_request or run.job.deleted_at:
        return None
    spec = run.retry_policy
    if run.state == State.LOST and spec.recover and run.recoveries < MOST_RECOVERIES:
        return NewRun.after(run, Cause.RECOVERY, now)
    retried = run.attempt - 1 - run.recoveries
    if retried >= spec.retries or not spec.retries_after(
        run.state, run.code, result.was_unreachable
    ):
        return None
    longest = max(spec.retry_delay, LONGEST_RETRY_DELAY).total_seconds()
    seconds = min(spec.retry_delay.total_seconds() * 2 ** min(retried, 40), longest)
    seconds = max(seconds, min(result.retry_after, LONGEST_RETRY_DELAY.total_seconds()))
    # The jitter keeps runs that failed together from coming back together.
    return NewRun.after(run, Cause.RETRY, now + timedelta(seconds=seconds * random.uniform(1, 1.2)))


def _settle_tasks(settled: list[Run], now: datetime) -> None:
    ended = [run for run in settled if run.task_id]
    tasks = [Task(pk=r.task_id, outcome=r.state, reason=r.reason, ended_at=now) for r in ended]
    update_each(tasks, "outcome", "reason", "ended_at")


def _start_followers(settled: list[Run], now: datetime) -> bool:
    parents: dict[int | None, list[Run]] = {}
    for run in settled:
        parents.setdefault(run.job_id, []).append(run)
    locked = Trigger.objects.select_for_update(no_key=True)
    triggers = _readable(locked.filter(follows__in=parents, active=True))
    followers = []
    for trigger in triggers:
        spec = trigger.spec
        assert isinstance(spec, AfterTrigger)
        fitting = [
            run for run in parents[trigger.follows_id] if run.state in OUTCOMES[spec.outcome]
        ]
        for parent in fitting[: trigger.runs_left] if trigger.allows(now) else ():
            new = NewRun.of(trigger, now, Cause.FOLLOWER, origin=f"run {parent.pk}")
            new.slot = slot_of(trigger.pk, parent.slot, parent.attempt, instant=parent.due_at)
            new.pinned_to = parent.node if spec.same_node else ""
            followers.append(new)
    insert_counted(followers, triggers)
    update_each(triggers, "planned")
    return bool(followers)


def _restart_delays(settled: list[Run], now: datetime) -> None:
    ended = {run.trigger_id: run.finished_at or now for run in settled if run.trigger_id}
    locked = Trigger.objects.select_for_update(no_key=True)
    delays = _readable(locked.filter(pk__in=ended, definition__has_key="delay", next_at=None))
    # A rerun from the history must not start a second chain beside the one under way.
    busy = planning.under_way(delays)
    if triggers := [trigger for trigger in delays if trigger.pk not in busy]:
        for trigger in triggers:
            assert isinstance(trigger.spec, DelayTrigger)
            due = ended[trigger.pk] + trigger.spec.delay
            trigger.next_at = due if trigger.allows(due) else None
        update_each(triggers, "next_at")
        announce(News.TRIGGERS)


def _readable(triggers: Iterable[Trigger]) -> list[Trigger]:
    readable = []
    for trigger in triggers:
        with suppress(ValueError):
            readable += [trigger] if trigger.spec else []
    return readable
