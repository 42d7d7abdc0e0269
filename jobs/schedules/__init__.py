"""When things run: triggers, calendars and timetables. Instants in, instants out, no Django.

A slot is a time at which a trigger is due. From a definition to its slots:

    triggers/     what people write. A clock trigger gives a Series
    series.py     a day's slots, as a bit mask (masks.py) on that day in that zone (days.py)
    moves.py      a Series with the slots of excluded days moved
    slots.py      searching and counting over many days, with a calendar applied
    timetable.py  the same in instants, with bounds and jitter. The rest of the product uses this
"""

from jobs.schedules.calendar_spec import CalendarSpec
from jobs.schedules.calendars import Calendar
from jobs.schedules.durations import Duration, parse_duration, spell_duration
from jobs.schedules.instants import Zone, parse_instant
from jobs.schedules.timetable import Entry, Preview, Timetable, cron_instants
from jobs.schedules.triggers import TRIGGER_KINDS, AnyTrigger, parse_trigger
from jobs.schedules.triggers.after import AfterTrigger
from jobs.schedules.triggers.at import AtTrigger
from jobs.schedules.triggers.base import ClockTrigger, TriggerSpec
from jobs.schedules.triggers.cron import CronTrigger
from jobs.schedules.triggers.delay import DelayTrigger
from jobs.schedules.triggers.every import EveryTrigger
from jobs.schedules.triggers.webhook import WebhookTrigger

__all__ = [
    "TRIGGER_KINDS",
    "AfterTrigger",
    "AnyTrigger",
    "AtTrigger",
    "Calendar",
    "CalendarSpec",
    "ClockTrigger",
    "CronTrigger",
    "DelayTrigger",
    "Duration",
    "Entry",
    "EveryTrigger",
    "Preview",
    "Timetable",
    "TriggerSpec",
    "WebhookTrigger",
    "Zone",
    "cron_instants",
    "parse_duration",
    "parse_instant",
    "parse_trigger",
    "spell_duration",
]
