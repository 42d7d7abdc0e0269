"""The one way a run ends, whoever ends it, with all that follows from that."""

import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import F, QuerySet

from jobs.alerts.events import alert_about
from jobs.engine import lines, planning, queues, watermarks, workflows
from jobs.engine.results import Result, next_try
from jobs.engine.slots import NewRun, insert, insert_counted, slot_of
from jobs.engine.sql import (
    END_RUNS,
    TASKS_SUCCEEDED,
    Ended,
    News,
    announce,
    database_now,
    execute,
    update_each,
)
from jobs.engine.streaks import count_failures
from jobs.engine.watermarks import names_read
from jobs.engine.workflows import EndedChild
from jobs.engine.workflows.handover import Offer
from jobs.exceptions import Refusal
from jobs.models import Cause, Job, Pool, Run, State, Task, Trigger, Workflow
from jobs.models.run import FAILURES
from jobs.models.values import Values
from jobs.schedules import AfterTrigger, DelayTrigger

log = logging.getLogger(__name__)

OUTCOMES = {"success": (State.SUCCEEDED,), "failure": FAILURES, "any": (State.SUCCEEDED, *FAILURES)}


def finish(results: Sequence[Result], offer: Offer | None = None) -> set[int]:
    """The ids of the runs that ended here; the others had ended already or changed hands."""
    ended = [*map(Ended._make, execute(END_RUNS, results, is_frequent=True))]
    by_id, own = {result.id: result for result in results}, [r for r in ended if not r.parent]
    execute(TASKS_SUCCEEDED, [run.task for run in own if run.task and not run.is_eventful])
    if eventful := [run.id for run in own if run.is_eventful]:
        _apart(lambda ids: _follow_up({run_id: by_id[run_id] for run_id in ids}), eventful)
    if with_queues := [run.id for run in own if run.has_queue]:
        _go_on_behind(with_queues, offer)
    if children := [EndedChild(by_id[r.id], r.parent, r.step) for r in ended if r.parent]:
        finish(workflows.advance(children, offer))
        if any(run.parent and run.is_eventful for run in ended):  # A pool has a place again.
            announce(News.RUNS)
    return {run.id for run in ended}


def _go_on_behind(run_ids: list[int], offer: Offer | None) -> None:
    """Let the runs that wait behind these go on. Slots far back in a line are judged later."""
    next_in_line = lines.move_up(run_ids)
    if others := [run_id for run_id in run_ids if run_id not in next_in_line]:
        _apart(queues.release, others)
    if offer:
        offer.next_in_line.update(next_in_line.values())
    elif next_in_line:
        announce(News.RUNS)


def lock_for_finishing(run_ids: Collection[int]) -> set[int]:
    """Lock the rows that ending these runs writes, without waiting; the runs that would have to."""

    def taken(rows: QuerySet[Any]) -> set[int]:
        free = rows.order_by().select_for_update(no_key=True, skip_locked=True)
        return set(rows.values_list("pk", flat=True)) - set(free.values_list("pk", flat=True))

    if not run_ids:
        return set()
    runs = Run.objects.filter(pk__in=run_ids)
    rows = list(runs.values_list("pk", "job", "parent"))
    jobs, parents = {job for _, job, _ in rows}, {parent for *_, parent in rows if parent}
    busy_flows = taken(Workflow.objects.filter(pk__in={*parents, *run_ids}))
    busy = taken(Job.with_deleted.filter(pk__in=jobs))
    for column, triggers in (
        ("follows", Trigger.objects.filter(follows__in=jobs)),
        ("job", Trigger.objects.filter(job__in=jobs, definition__has_key="delay")),
    ):
        busy.update(triggers.filter(pk__in=taken(triggers)).values_list(column, flat=True))
    return taken(runs) | {
        pk for pk, job, parent in rows if job in busy or busy_flows & {pk, parent}
    }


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
    ended = Run.objects.filter(pk__in=results).defer(None).defer("output")
    runs = list(ended.order_by("finished_at"))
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
    watermarks.move_on(settled)
    followed = _start_followers(settled, now)
    _restart_delays(settled, now)
    pools = Pool.objects.filter(name__in={run.pool for run in runs if run.pool}, size__gt=0)
    if again or followed or pools.exists():
        announce(News.RUNS)


def _next_attempt(run: Run, result: Result, now: datetime) -> NewRun | None:
    """A workflow's retries are its steps'."""
    if run.state not in FAILURES or run.stop_request or run.job.deleted_at or run.is_workflow:
        return None
    result.code = run.code  # A reported result has none, and keeps its call's.
    again = next_try(run.retry_policy, result, run.attempt - 1 - run.recoveries, run.recoveries)
    return NewRun.after(run, again.cause, now + again.delay) if again else None


def _settle_tasks(settled: list[Run], now: datetime) -> None:
    ended = [run for run in settled if run.task_id]
    tasks = [Task(pk=r.task_id, outcome=r.state, reason=r.reason, ended_at=now) for r in ended]
    update_each(tasks, "outcome", "reason", "ended_at")


def _start_followers(settled: list[Run], now: datetime) -> bool:
    leaders: dict[int | None, list[Run]] = {}
    for run in settled:
        leaders.setdefault(run.job_id, []).append(run)
    locked = Trigger.objects.select_for_update(no_key=True, of=("self",))
    following = locked.filter(follows__in=leaders, active=True).annotate(reads=F("job__reads"))
    triggers, followers = _readable(following), []
    for trigger in triggers:
        spec = trigger.spec
        assert isinstance(spec, AfterTrigger)
        fitting = [r for r in leaders[trigger.follows_id] if r.state in OUTCOMES[spec.outcome]]
        for leader in fitting[: trigger.runs_left] if trigger.allows(now) else ():
            followers.append(new := _follower(trigger, leader, now))
            new.pinned_to = _last_node_of(leader) if spec.same_node else ""
    insert_counted(followers, triggers)
    update_each(triggers, "planned")
    return bool(followers)


def _follower(trigger: Trigger, leader: Run, now: datetime) -> NewRun:
    """It is for its leader's time, and gets those of its outputs that it refers to."""
    origin = f"run {leader.pk}"
    new = NewRun.of(trigger, leader.scheduled_for, Cause.FOLLOWER, origin=origin, due_at=now)
    new.slot = slot_of(trigger.pk, leader.slot, leader.attempt, instant=leader.due_at)
    new.timezone = leader.timezone
    if names := names_read(getattr(trigger, "reads", None), "after"):
        new.inputs = Values({"after": {}}).packed()
        with suppress(Refusal):  # The follower then fails, and names what it lacks.
            given = Values.unpacked(leader.outputs)
            wanted = {name: given.values[name] for name in names if name in given.values}
            new.inputs = Values.taken_from([given], {"after": wanted}).packed()
    return new


def _last_node_of(run: Run) -> str:
    children = Run.objects.filter(parent=run).exclude(node="").order_by("-finished_at")
    return (run.is_workflow and children.values_list("node", flat=True).first()) or run.node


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
