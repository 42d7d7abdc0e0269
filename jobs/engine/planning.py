"""Turning locked triggers into waiting runs, and taking those back."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import takewhile

from django.db.models import QuerySet

from jobs.engine import reservations
from jobs.engine.slots import NewRun, insert, insert_counted
from jobs.engine.sql import News, announce, database_now, update_each
from jobs.models import Calendar, Cause, Run, State, Trigger
from jobs.models.job import Calendars
from jobs.models.run import IS_RUNNING
from jobs.schedules import AtTrigger, ClockTrigger, DelayTrigger, Timetable

log = logging.getLogger(__name__)

INSTANT = timedelta(microseconds=1)
# Nodes find later runs by themselves, when they next look at the agenda.
NOTIFY_WITHIN = timedelta(seconds=3)
BATCH_SECONDS = 0.5  # Far below the timeout of a node's idle transaction.


def calendars_for(triggers: Sequence[Trigger]) -> Calendars:
    return Calendar.load_all() if any(trigger.calendar_id for trigger in triggers) else {}


def plan(
    triggers: Sequence[Trigger], now: datetime, until: datetime, seconds: float = math.inf
) -> None:
    """Write each trigger's slots up to `until`, and move its cursor past them.

    What takes longer than `seconds` is left for the next call, to keep the transaction short.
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
            trigger.next_at, trigger.error = cursor, f"{type(error).__name__}: {error}"
    insert_counted(runs, triggers)
    update_each(triggers, "next_at", "planned", "error")
    if any(run.scheduled_for < now + NOTIFY_WITHIN for run in runs):
        announce(News.RUNS)


def _slots(
    trigger: Trigger, calendars: Calendars, now: datetime, until: datetime, deadline: float
) -> Iterator[NewRun]:
    spec, cursor, left = trigger.spec, trigger.next_at, trigger.runs_left
    timetable = trigger.timetable(calendars)
    assert cursor
    trigger.next_at = None
    if not (timetable and isinstance(spec, ClockTrigger)):
        yield NewRun.of(trigger, cursor, Cause.DELAY)
        return
    made = 0
    done = cursor - INSTANT
    oldest = timetable.next_after(done) if now - cursor > spec.misfire_threshold else None
    if oldest and now - oldest > spec.misfire_threshold:
        for run in _misfired(trigger, spec, timetable, oldest, now):
            made += run.state == State.WAITING
            yield run
        done = now
    while made != left and (entry := timetable.entry_after(done)):
        if entry.first > until or time.monotonic() > deadline:
            trigger.next_at = entry.first
            return
        run = NewRun.of(trigger, entry.first, Cause.CLOCK)
        if entry.excluded:
            run.state, run.reason = State.SKIPPED, entry.excluded
            run.count, run.last_slot = entry.count, entry.last
        else:
            run.misfire_at = entry.first + spec.misfire_threshold
            made += 1
        yield run
        done = entry.last


def _misfired(
    trigger: Trigger, spec: ClockTrigger, timetable: Timetable, oldest: datetime, now: datetime
) -> Iterator[NewRun]:
    """One row for the slots that are given up, then the latest ones as the policy says."""
    wanted = {"skip": 0, "run_once": 1, "run_all": spec.misfire_limit}[spec.misfire]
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
            reason=f"no node could start it in time (misfire: {spec.misfire})",
            count=timetable.count(oldest - INSTANT, last_missed),
            last_slot=last_missed,
        )
    for instant in instants:
        yield NewRun.of(trigger, instant, Cause.CATCH_UP)


def slots_of(triggers: Sequence[Trigger]) -> QuerySet[Run]:
    """Their first attempts. The jobs are named because runs are indexed by job, not trigger."""
    return Run.objects.filter(
        job__in={trigger.job_id for trigger in triggers},
        trigger__in=[trigger.pk for trigger in triggers],
        cause__in=(Cause.CLOCK, Cause.CATCH_UP, Cause.DELAY),
    )


def under_way(triggers: Sequence[Trigger]) -> set[int | None]:
    """The ids of those with a live run. Asked for both states at once, it reads all the history."""
    runs = Run.objects.filter(job__in={trigger.job_id for trigger in triggers})
    ids = runs.values_list("trigger_id", flat=True)
    return set(ids.filter(state=State.WAITING).union(ids.filter(IS_RUNNING), all=True))


def withdraw(runs: QuerySet[Run], triggers: Sequence[Trigger]) -> None:
    """Remove slots that never started, and take them off their triggers' counts."""
    rows = list(runs.select_for_update().values_list("pk", "trigger_id", "last_slot"))
    Run.objects.filter(pk__in=[row[0] for row in rows]).delete()
    counted = Counter(trigger for _, trigger, last_slot in rows if last_slot is None)
    for trigger in triggers:
        trigger.planned -= min(trigger.planned, counted[trigger.pk])


def stop(triggers: Sequence[Trigger]) -> datetime:
    """Account for every slot up to now, which is returned, and take back the later ones."""
    slots = slots_of(triggers)
    # Lock first and read the clock second: whatever a node got before the lock is then behind us,
    # counting what it has marked as started a moment ahead.
    reservations.revoke(slots)
    now = database_now()
    claimed = slots.filter(scheduled_for__gt=now, started_at__isnull=False)
    now = max([now, *claimed.values_list("scheduled_for", flat=True)])
    plan([trigger for trigger in triggers if trigger.next_at and trigger.next_at <= now], now, now)
    withdraw(
        slots.filter(scheduled_for__gt=now, state__in=(State.WAITING, State.SKIPPED)), triggers
    )
    _cut_stretches(triggers, now)
    for trigger in triggers:
        trigger.next_at = None
    update_each(triggers, "next_at", "planned")
    return now


def _cut_stretches(triggers: Sequence[Trigger], now: datetime) -> None:
    """A stretch of excluded slots is written whole as it begins; its rest may now be otherwise."""
    by_id = {trigger.pk: trigger for trigger in triggers if trigger.calendar_id}
    for run in slots_of(list(by_id.values())).filter(state=State.SKIPPED, last_slot__gt=now):
        trigger = by_id[run.trigger_id or 0]
        assert isinstance(trigger.spec, ClockTrigger)
        every_slot = Timetable(trigger.spec, trigger.anchor, None, seed=trigger.pk)
        since = run.scheduled_for - INSTANT
        run.count = every_slot.count(since, now)
        [run.last_slot] = every_slot.latest(since, now, 1)
        run.save(update_fields=("count", "last_slot"))


def start(triggers: Sequence[Trigger], now: datetime) -> None:
    """Point the active ones of these stopped triggers at their first slot after now."""
    calendars = calendars_for(triggers)
    busy = under_way([trigger for trigger in triggers if isinstance(trigger.spec, DelayTrigger)])
    for trigger in triggers:
        trigger.error = ""
        if not trigger.active or trigger.runs_left == 0 or trigger.pk in busy:
            continue
        if timetable := trigger.timetable(calendars):
            entry = timetable.entry_after(now)
            trigger.next_at = entry.first if entry else None
        elif isinstance(trigger.spec, DelayTrigger):
            starts = trigger.spec.starts_at
            first = starts if starts and starts > now else now + trigger.spec.delay
            trigger.next_at = first if trigger.allows(first) else None
    update_each(triggers, "next_at", "error")
    announce(News.TRIGGERS)


def admit_past(new_triggers: Sequence[Trigger], now: datetime) -> None:
    """A one-off time that has just passed still runs. An older one is recorded, and never run."""
    runs = []
    for trigger in new_triggers:
        if isinstance(spec := trigger.spec, AtTrigger) and spec.at <= now and trigger.active:
            runs.append(run := NewRun.of(trigger, spec.at, Cause.CLOCK))
            if now - spec.at > spec.misfire_threshold:
                run.state, run.reason = State.MISSED, "its time had passed when it was saved"
    if insert(runs):
        announce(News.RUNS)
