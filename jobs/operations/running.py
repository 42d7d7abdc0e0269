"""Run a job now, or for a range in the past; cancel a run, or run it again."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import uuid4

from django.db import transaction
from django.db.models import Q, QuerySet
from pydantic import TypeAdapter, ValidationError

from jobs.actions.base import Lane, app_of
from jobs.engine import lines, overlap, pauses, reservations, stopping, workflows
from jobs.engine.overdue import due_by
from jobs.engine.planning import INSTANT, plan_due
from jobs.engine.slots import NewRun, insert, slot_of
from jobs.engine.sql import News, announce, database_now
from jobs.exceptions import Conflict, Invalid, NotFound, Problem, Refusal, suggestion
from jobs.models import Calendar, Cause, Job, Role, Run, State, Task
from jobs.models.run import IS_A_CHILD, LIVE
from jobs.operations.access import Actor, audit
from jobs.operations.apps import hold_apps
from jobs.operations.reschedule import lock_jobs, lock_triggers
from jobs.specs.values import Params

LONGEST_BACKFILL = 10_000


def _operable(actor: Actor, job_ids: Iterable[int]) -> dict[int, Job]:
    jobs = lock_jobs(job_ids)
    actor.require(Role.OPERATOR, (job.group for job in jobs))
    if deleted := next((job for job in jobs if job.deleted_at), None):
        raise Conflict(f"{deleted} has been deleted")
    return {job.pk: job for job in jobs}


def _checked(params: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return TypeAdapter[Params](Params).validate_python(params)
    except ValidationError as error:
        problems = Invalid.of(error).problems
        raise Invalid(Problem(("params", *place), text) for place, text in problems) from None


@transaction.atomic
def run_now(
    actor: Actor, jobs: Sequence[Job], params: Mapping[str, Any] | None = None, key: str = ""
) -> list[Run]:
    """One run of each, even if it is paused. A repeated `key` gives the same runs again."""
    by_id = _operable(actor, (job.pk for job in jobs))
    given, now = _checked(params) if params else None, database_now()
    slots = {pk: slot_of(pk, key) if key else slot_of(uuid4(), instant=now) for pk in by_id}
    new = insert([
        NewRun(pk, slot, Cause.MANUAL, now, origin=actor.name, params=given,
               traceparent=actor.traceparent)
        for pk, slot in slots.items()
    ])  # fmt: skip
    overlap.replace_running(Run.objects.filter(pk__in=new))
    announce(News.RUNS)
    runs = list(Run.objects.filter(slot__in=slots.values(), attempt=1).order_by("pk"))
    audit(actor.did("ran", by_id[run.job_id], after=given) for run in runs if run.pk in new)
    return runs


@transaction.atomic
def backfill(actor: Actor, job: Job, start: datetime, end: datetime, again: bool = False) -> int:
    """Run the slots from `start` to `end` in order; those that succeeded, only if `again`."""
    triggers = lock_triggers([*_operable(actor, [job.pk]).values()])
    now, calendars = database_now(), Calendar.load_all()
    if start > min(end, now):
        raise Invalid([Problem(("start",), "must be in the past, and not after the end")])
    slots = [
        NewRun.of(trigger, instant, Cause.BACKFILL, origin=actor.name, due_at=now)
        for trigger in triggers
        if (timetable := trigger.timetable(calendars, backwards=True))
        for instant in timetable.latest(start - INSTANT, min(end, now), LONGEST_BACKFILL + 1)
    ]
    if len(slots) > LONGEST_BACKFILL:
        raise Refusal(f"that is more than {LONGEST_BACKFILL:,} runs: choose a shorter range")
    # The row of a pause or of an outage is the first attempt at its first slot.
    pauses.open_rows(triggers, now)
    plan_due(triggers, now)
    done = LIVE if again else (*LIVE, State.SUCCEEDED)
    attempts = Run.objects.filter(slot__in=[slot.slot for slot in slots]).order_by("attempt")
    history = list(attempts.values_list("slot", "attempt", "state"))
    latest = {slot.hex: attempt for slot, attempt, _ in history}
    covered = {slot.hex for slot, _, state in history if state in done}
    # A trigger that has been removed gave the same times other ids.
    in_range = Run.objects.filter(job=job, scheduled_for__range=(start, end), state__in=done)
    times = set(in_range.exclude(trigger__in=triggers).values_list("scheduled_for", flat=True))
    for slot in slots:
        slot.attempt = latest.get(slot.slot, 0) + 1
    added = len(
        insert([s for s in slots if s.slot not in covered and s.scheduled_for not in times])
    )
    lines.sort_out(due_by(now).filter(job=job))
    announce(News.RUNS)
    asked = {"start": start.isoformat(), "end": end.isoformat(), "runs": added}
    audit([actor.did("backfilled", job, after=asked)])
    return added


@transaction.atomic
def rerun(
    actor: Actor, runs: Sequence[Run], unless_mended: bool = False, start: str | None = None
) -> list[Run]:
    """One more attempt at each run's slot.

    A workflow keeps the steps that succeeded, but for `start` and those after it. A step stands
    for its workflow, which starts from it if it had succeeded.

    With `unless_mended`, it is refused if a later attempt than the given one has succeeded.
    """
    jobs, now = _operable(actor, (run.job_id for run in runs)), database_now()
    starts = dict(_to_rerun(run, jobs[run.job_id], start) for run in runs)
    runs, steps = list(starts), {run.slot: step for run, step in starts.items()}
    attempts = Run.objects.filter(slot__in=steps).order_by("attempt")
    latest = {run.slot: run for run in attempts.defer("output")}.values()
    if live := next((run for run in latest if run.state in LIVE), None):
        raise Conflict(f"attempt {live.attempt} (run {live.pk}) is still {live.state}")
    mended = [run for run in latest if run.state == State.SUCCEEDED and run not in runs]
    if unless_mended and mended:
        done = f"attempt {mended[0].attempt} (run {mended[0].pk}) has since succeeded"
        raise Conflict(f"{done}, so nothing was started. Run that again to repeat its work")
    apps = {app_of(run.lane) for run in latest if jobs[run.job_id].carrier} - {""}
    for gone in apps - hold_apps(apps).keys():
        raise Conflict(f"the app {gone} has been deleted")
    tasks = {run.task_id for run in latest if run.task_id}
    if Task.objects.filter(pk__in=tasks).update(outcome="", reason="") < len(tasks):
        raise Conflict("its task is no longer kept")
    again = [(NewRun.after(run, Cause.MANUAL, now, actor.name), steps[run.slot]) for run in latest]
    new = insert([replace(each, step=step, traceparent=actor.traceparent) for each, step in again])
    announce(News.RUNS)
    audit(actor.did("retried", f"run {run.pk}", jobs[run.job_id]) for run in latest)
    return list(Run.objects.filter(pk__in=new).order_by("pk"))


def _to_rerun(run: Run, job: Job, start: str | None) -> tuple[Run, str | None]:
    if start and start not in (names := [step.name for step in job.spec.steps]):
        raise Invalid(
            [Problem(("from",), f"{job} has no step {start!r}{suggestion(start, names)}")]
        )
    if not run.parent_id:
        return run, start
    if not (parent := Run.objects.defer("output").filter(pk=run.parent_id).first()):
        raise NotFound(f"the workflow of run {run.pk} is no longer kept")
    return parent, start or (run.step if run.state == State.SUCCEEDED else None)


@transaction.atomic
def cancel(actor: Actor, runs: Sequence[Run]) -> int:
    """Cancel them, and return how many were still waiting or running. Refused if none was."""
    jobs = Job.with_deleted.in_bulk({run.job_id for run in runs})
    actor.require(Role.OPERATOR, (job.group for job in jobs.values()))
    chosen = Run.objects.filter(pk__in=[run.pk for run in runs])
    if not (stopped := stop_runs(chosen, f"cancelled by {actor.name}")):
        raise Conflict("it has already ended" if len(runs) == 1 else "they have already ended")
    audit(actor.did("cancelled", f"run {run.pk}", jobs[run.job_id]) for run in stopped)
    return len(stopped)


def stop_runs(runs: QuerySet[Run], reason: str) -> list[Run]:
    """End those that wait, and ask the nodes of those that are running to stop them."""
    # Lock the jobs before their waiting runs, as an edit does, or the two could deadlock. In the
    # same way a workflow comes before its runs.
    own = runs.filter(parent=None)
    lock_jobs(own.filter(state=State.WAITING).values_list("job", flat=True))
    lock_jobs(reservations.reserved(own).values_list("job", flat=True))
    related = runs.filter(IS_A_CHILD | Q(lane=Lane.WORKFLOW)).values_list("pk", "parent")
    workflows.lock(parent or pk for pk, parent in related)
    return stopping.stop(runs, reason)
