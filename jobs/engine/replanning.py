"""Stopping locked triggers for an edit or a pause, and starting them again.

A slot's *nominal* instant is its time before jitter. `stop` accounts for the slots that are due,
and notes the nominal instant that it got to. `start` goes on from there, and not from the present,
so a change of jitter neither repeats a slot nor passes one over.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from jobs.engine import pauses, reservations
from jobs.engine.planning import (
    INSTANT,
    calendars_for,
    describe,
    plan_due,
    slots_of,
    under_way,
    withdraw,
)
from jobs.engine.slots import NewRun, insert, insert_counted
from jobs.engine.sql import News, announce, database_now, update_each
from jobs.exceptions import Unreadable
from jobs.models import Cause, State, Trigger
from jobs.models.calendar import Calendars
from jobs.schedules import AtTrigger, ClockTrigger, DelayTrigger, Timetable
from jobs.schedules.timetable import EPOCH

CURSORS = ("next_at", "paused_from", "pause_has_row", "error")


def stop(triggers: Sequence[Trigger]) -> datetime:
    """Account for every slot up to now, which is returned, and take back the later ones."""
    slots = slots_of(triggers)
    # Lock first and read the clock second: whatever a node got before the lock is then behind us,
    # counting what it has marked as started a moment ahead.
    reservations.revoke(slots)
    now = database_now()
    claimed = slots.filter(scheduled_for__gt=now, started_at__isnull=False)
    now = max([now, *claimed.values_list("scheduled_for", flat=True)])
    plan_due(triggers, now)
    withdraw(
        slots.filter(scheduled_for__gt=now, state__in=(State.WAITING, State.SKIPPED)), triggers
    )
    _cut_stretches(triggers, now)
    pauses.record(triggers, now)
    for trigger in triggers:
        # One that can't be planned still owes the slots from its cursor on.
        reached = min(now, trigger.next_at - INSTANT) if trigger.next_at else now
        trigger.accounted_until = max(reached - trigger.offset, trigger.accounted_until or EPOCH)
        trigger.edited_at = now
    return now


def _cut_stretches(triggers: Sequence[Trigger], now: datetime) -> None:
    """A stretch of excluded slots is written whole as it begins; its rest may now be otherwise."""
    by_id = {trigger.pk: trigger for trigger in triggers if trigger.calendar_id}
    for run in slots_of(list(by_id.values())).filter(state=State.SKIPPED, last_slot__gt=now):
        trigger = by_id[run.trigger_id or 0]
        if not trigger.fault and isinstance(trigger.spec, ClockTrigger):
            every_slot = Timetable(trigger.spec, trigger.anchor, None, seed=trigger.pk)
            since = run.scheduled_for - INSTANT
            # It finds none if its first has been moved, by the calendar or by new zone rules.
            run.count = every_slot.count(since, now) or 1
            [run.last_slot] = every_slot.latest(since, now, 1) or [run.scheduled_for]
            run.save(update_fields=("count", "last_slot"))


def start(triggers: Sequence[Trigger], now: datetime) -> None:
    """Point stopped or new triggers at their first slot that is not accounted for; save them."""
    calendars = calendars_for(triggers)
    busy = under_way([trigger for trigger in triggers if "delay" in trigger.definition])
    ahead = slots_of(triggers).filter(scheduled_for__gt=now, state=State.CANCELLED)
    cancelled = {slot.hex for slot in ahead.values_list("slot", flat=True)}
    for trigger in triggers:
        trigger.error, first = "", None
        try:
            if trigger.pk not in busy:
                first = _first_slot(trigger, calendars, now, cancelled)
        except Exception as error:  # The leader tries it again, and a later version's may succeed.
            trigger.error, first = describe(error), trigger.accounted_for(now) + INSTANT
        trigger.next_at, trigger.paused_from = (first, None) if trigger.active else (None, first)
        trigger.pause_has_row = False
    changed = ("active", "pause_reason", "planned", "edited_at", "accounted_until")
    update_each(triggers, *CURSORS, *changed)
    announce(News.TRIGGERS)


def _first_slot(
    trigger: Trigger, calendars: Calendars, now: datetime, cancelled: set[str]
) -> datetime | None:
    if trigger.runs_left == 0:
        return None
    if timetable := trigger.timetable(calendars):
        entry = timetable.entry_after(trigger.accounted_for(now))
        # A stretch has the id of its first slot, so it can't begin at one that has a row.
        while entry and NewRun.of(trigger, entry.first, Cause.CLOCK).slot in cancelled:
            entry = timetable.entry_after(entry.first)
        return entry.first if entry else None
    if isinstance(spec := trigger.spec, DelayTrigger):
        first = spec.starts_at if spec.starts_at and spec.starts_at > now else now + spec.delay
        return first if trigger.allows(first) else None
    return None


def bring_forward(edits: Sequence[tuple[Trigger, Trigger]], now: datetime) -> None:
    """Each pair is a stopped trigger before and after an edit that shortened its offset.

    Slots that were about to be due now lie in the past. They are not late, so they all run.
    """
    calendars = calendars_for([trigger for pair in edits for trigger in pair])
    active = [(old, new) for old, new in edits if new.active]
    runs: list[NewRun] = []
    for old, new in active:
        with suppress(Unreadable):
            runs += _brought_forward(old, new, calendars, now)
            new.accounted_until = max(now - new.offset, new.accounted_until or EPOCH)
    insert_counted(runs, [new for _, new in active])


def _brought_forward(
    old: Trigger, new: Trigger, calendars: Calendars, now: datetime
) -> list[NewRun]:
    before, after, spec = old.timetable(calendars), new.timetable(calendars), new.spec
    if not (before and after and isinstance(spec, ClockTrigger)):
        return []
    since, shift = new.accounted_for(now), old.offset - new.offset
    most = min(spec.misfire_limit, spec.misfire_limit if new.runs_left is None else new.runs_left)
    instants = after.latest(since, now, most + 1)
    # A time that the same edit has added was never due.
    owed = [at for at in instants if before.count(at + shift - INSTANT, at + shift)]
    runs = [NewRun.of(new, instant, Cause.CATCH_UP) for instant in owed]
    if len(owed) > most:
        runs[0] = given_up = NewRun.of(new, after.next_after(since) or owed[0], Cause.CLOCK)
        given_up.state, given_up.reason = State.MISSED, "a shorter jitter put it in the past"
        given_up.count, given_up.last_slot = after.count(since, owed[0]), owed[0]
    return runs


def admit_past(retimed: Sequence[Trigger], now: datetime) -> None:
    """A one-off time that has just passed still runs. An older one is recorded, and never run."""
    runs = []
    for trigger in retimed:
        if isinstance(spec := trigger.spec, AtTrigger) and trigger.active:
            if (due := spec.at + trigger.offset) > now:
                continue
            runs.append(run := NewRun.of(trigger, due, Cause.CLOCK))
            if now - due > spec.misfire_threshold:
                run.state, run.reason = State.MISSED, "its time had passed when it was saved"
    if insert(runs):
        announce(News.RUNS)
