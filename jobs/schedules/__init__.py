"""When things run: triggers, calendars and timetables. Instants in, instants out, no Django."""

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
    "Zone",
    "cron_instants",
    "parse_duration",
    "parse_instant",
    "parse_trigger",
    "spell_duration",
]
