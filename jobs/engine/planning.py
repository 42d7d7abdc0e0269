"""Turning locked triggers into waiting runs, and taking those back."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise, takewhile

from django.db.models import QuerySet

from jobs.engine.pool_waits import NO_NODE, PoolWaits, name_pools
from jobs.engine.slots import NewRun, insert_counted
from jobs.engine.sql import News, announce, update_each
from jobs.exceptions import Unreadable
from jobs.models import Calendar, Cause, Run, State, Trigger
from jobs.models.calendar import Calendars
from jobs.models.run import IS_RUNNING
from jobs.schedules import ClockTrigger, DelayTrigger, Timetable
from jobs.schedules.timetable import Entry

log = logging.getLogger(__name__)

INSTANT = timedelta(microseconds=1)
# Nodes find later runs by themselves, when they next look at the agenda.
NOTIFY_WITHIN = timedelta(seconds=3)
BATCH_SECONDS = 0.5  # Far below the timeout of a node's idle transaction.
MISFIRED = NO_NODE + " (misfire: {})"


def calendars_for(triggers: Sequence[Trigger]) -> Calendars:
    return Calendar.load_all() if any(trigger.calendar_id for trigger in triggers) else {}


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, Unreadable) else f"{type(error).__name__}: {error}"


def plan(
    triggers: Sequence[Trigger],
    now: datetime,
    until: datetime,
    seconds: float = math.inf,
    waits: PoolWaits | None = None,
) -> None:
    """Write each trigger's slots up to `until`, and move its cursor past them.

    What takes longer than `seconds` is left for the next call, to keep the transaction short.
    `waits` has the cause for triggers whose slots a pool has kept waiting.
    """
    calendars = calendars_for(triggers)
    deadline = time.monotonic() + seconds
    runs: list[NewRun] = []
    for trigger in takewhile(lambda _: time.monotonic() < deadline, triggers):
        cursor = trigger.next_at
        try:
            runs += list(_slots(trigger, calendars, now, until, deadline))
            trigger.error = ""
        except Exception as error:  # One broken trigger must not stop the others.
            log.warning("trigger %s can't be planned: %s", trigger.pk, error)
            trigger.next_at, trigger.error = cursor, describe(error)
    name_pools(runs, waits or {})
    insert_counted(runs, triggers)
    update_each(triggers, "next_at", "planned", "error")
    if any(run.scheduled_for < now + NOTIFY_WITHIN for run in runs):
        announce(News.RUNS)


def plan_due(triggers: Sequence[Trigger], now: datetime) -> None:
    """Write the slots up to now that no leader has got to."""
    plan([trigger for trigger in triggers if trigger.next_at and trigger.next_at <= now], now, now)


def _slots(
    trigger: Trigger, calendars: Calendars, now: datetime, until: datetime, deadline: float
) -> Iterator[NewRun]:
    spec, cursor, left = trigger.spec, trigger.next_at, trigger.runs_left
    timetable = trigger.timetable(calendars)
    assert cursor
    trigger.next_at = None
    if not (timetable and isinstance(spec, ClockTrigger)):
        if isinstance(spec, DelayTrigger):
            yield NewRun.of(trigger, cursor, Cause.DELAY)
        return
    made = 0
    entry = timetable.entry_after(cursor - INSTANT)
    if (not entry or entry.first != cursor) and (moved := timetable.moved_earlier(cursor)):
        cursor, entry = moved, timetable.entry_after(moved - INSTANT)
    done = cursor - INSTANT
    oldest = timetable.next_after(done) if now - cursor > spec.misfire_threshold else None
    if oldest and now - oldest > spec.misfire_threshold:
        for run in _misfired(trigger, spec, timetable, done, oldest, now):
            made += run.state == State.WAITING
            yield run
        entry = timetable.entry_after(now)
    while made != left and entry:
        if entry.first > until or time.monotonic() > deadline:
            trigger.next_at = entry.first
            return
        if entry.excluded:
            yield _excluded(trigger, entry)
        else:
            misfire_at = entry.first + spec.misfire_threshold
            yield NewRun.of(trigger, entry.first, Cause.CLOCK, misfire_at=misfire_at)
            made += 1
        entry = timetable.entry_after(entry.last)


def _excluded(trigger: Trigger, entry: Entry) -> NewRun:
    run = NewRun.of(trigger, entry.first, Cause.CLOCK, state=State.SKIPPED, reason=entry.excluded)
    run.count, run.last_slot = entry.count, entry.last
    return run


def _misfired(
    trigger: Trigger,
    spec: ClockTrigger,
    timetable: Timetable,
    done: datetime,
    oldest: datetime,
    now: datetime,
) -> Iterator[NewRun]:
    """One row for the slots that are given up, then the latest ones as the policy says.

    What the calendar excluded since `done` is one row too, or one between each two that run.
    """
    wanted = spec.makes_up_for
    if trigger.runs_left is not None:
        wanted = min(wanted, trigger.runs_left)
    instants = timetable.latest(oldest - INSTANT, now, wanted + 1)
    if len(instants) > wanted:
        last_missed = instants.pop(0)
        yield NewRun.of(
            trigger,
            oldest,
            Cause.CLOCK,
            state=State.MISSED,
            reason=MISFIRED.format(spec.misfire),
            count=timetable.count(oldest - INSTANT, last_missed),
            last_slot=last_missed,
        )
    for instant in instants:
        yield NewRun.of(trigger, instant, Cause.CATCH_UP)
    for after, until in pairwise([done, *instants, now]):
        if entry := timetable.excluded(after, until):
            yield _excluded(trigger, entry)


def slots_of(triggers: Sequence[Trigger]) -> QuerySet[Run]:
    """Their first attempts. The jobs are named because runs are indexed by job, not trigger."""
    return Run.objects.filter(
        job__in={trigger.job_id for trigger in triggers},
        trigger__in=[trigger.pk for trigger in triggers],
        cause__in=(Cause.CLOCK, Cause.CATCH_UP, Cause.DELAY),
    )


def under_way(triggers: Sequence[Trigger]) -> set[int | None]:
    """The ids of the fixed delays that have a live run, whose end will start the next delay."""
    runs = Run.objects.filter(job__in={trigger.job_id for trigger in triggers})
    # A trigger that was of another kind before an edit may have left these.
    runs = runs.exclude(cause__in=(Cause.CLOCK, Cause.CATCH_UP))
    ids = runs.values_list("trigger_id", flat=True)
    waiting = ids.filter(state=State.WAITING, hold=None)  # One that a restore holds may never run.
    # Asked for both states at once, it reads all the history.
    return set(waiting.union(ids.filter(IS_RUNNING), all=True))


def withdraw(runs: QuerySet[Run], triggers: Sequence[Trigger]) -> None:
    """Remove slots that never started, and take them off their triggers' counts."""
    rows = list(runs.select_for_update().values_list("pk", "trigger_id", "last_slot"))
    Run.objects.filter(pk__in=[row[0] for row in rows]).delete()
    counted = Counter(trigger for _, trigger, last_slot in rows if last_slot is None)
    for trigger in triggers:
        trigger.planned -= min(trigger.planned, counted[trigger.pk])
