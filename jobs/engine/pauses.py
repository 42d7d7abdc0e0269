"""The slots that pass while a trigger is paused, which are one `skipped` row of the history.

The leader writes the row once the first of them has passed, and then leaves it alone, so a long
pause of many jobs costs nothing. Whoever shows the row meanwhile counts its slots up to the
present. The resume, or an edit, stores the final count.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime

from django.db.models import F

from jobs.engine.planning import INSTANT, calendars_for, describe
from jobs.engine.slots import NewRun, insert
from jobs.engine.sql import database_now, execute, update_each
from jobs.exceptions import Unreadable
from jobs.models import Cause, Run, State, Trigger
from jobs.models.calendar import Calendars

EXTEND = """
UPDATE jobs_run run SET count = new.count, last_slot = new.last_slot
FROM json_populate_recordset(NULL::jobs_run, %s) new
WHERE run.slot = new.slot AND run.attempt = 1 AND run.last_slot IS NOT NULL
RETURNING run.trigger_id
"""


def record(locked: Sequence[Trigger], now: datetime) -> None:
    """Write or extend the rows of those that are paused. The caller saves the triggers."""
    paused = [trigger for trigger in locked if trigger.paused_from and not trigger.active]
    calendars, rows = calendars_for(paused), []
    for trigger in paused:
        try:
            if row := _row(trigger, calendars, now):
                rows.append(row)
                trigger.paused_from, trigger.pause_has_row = row.scheduled_for, True
        except Exception as error:  # One broken trigger must not stop the others.
            trigger.error = describe(error)
    extended = {trigger_id for (trigger_id,) in execute(EXTEND, rows)}
    insert([row for row in rows if row.trigger_id not in extended])


def open_rows(locked: Sequence[Trigger], now: datetime) -> None:
    """Write the rows of those whose first paused slot has passed."""
    due = [t for t in locked if t.paused_from and t.paused_from <= now and not t.pause_has_row]
    record(due, now)
    calendars = calendars_for(due)
    for trigger in due:
        if not (trigger.pause_has_row or trigger.error):  # Its calendar has excluded all so far.
            timetable = trigger.timetable(calendars)
            entry = timetable.entry_after(now) if timetable else None
            trigger.paused_from = entry.first if entry else None
    update_each(due, "paused_from", "pause_has_row", "error")


def so_far(run_ids: Iterable[int]) -> dict[int, NewRun]:
    """Those of these runs that are the rows of pauses still going on, as they would be by now."""
    still_open = Run.objects.filter(
        pk__in=list(run_ids), trigger__active=False, trigger__paused_from=F("scheduled_for")
    )
    triggers = {run: run.trigger for run in still_open.select_related("trigger") if run.trigger}
    if not triggers:
        return {}
    calendars, now, rows = calendars_for([*triggers.values()]), database_now(), {}
    for run, trigger in triggers.items():
        with suppress(Unreadable):
            if (row := _row(trigger, calendars, now)) and row.slot == run.slot.hex:
                rows[run.pk] = row
    return rows


def bring_up_to_date(runs: Sequence[Run]) -> None:
    """In memory only."""
    rows = so_far(run.pk for run in runs if run.state == State.SKIPPED and run.last_slot)
    for run in runs:
        if row := rows.get(run.pk):
            run.count, run.last_slot = row.count, row.last_slot


def _row(trigger: Trigger, calendars: Calendars, now: datetime) -> NewRun | None:
    assert trigger.paused_from
    if trigger.paused_from > now or not (timetable := trigger.timetable(calendars)):
        return None
    since = trigger.paused_from - INSTANT
    if not (latest := timetable.latest(since, now, 1)):
        return None
    return NewRun.of(
        trigger,
        timetable.next_after(since) or latest[0],
        Cause.CLOCK,
        state=State.SKIPPED,
        reason=trigger.pause_reason,
        count=timetable.count(since, now),
        last_slot=latest[0],
    )
