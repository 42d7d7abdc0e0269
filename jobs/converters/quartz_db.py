"""The tables of Quartz's JDBC job store, in PostgreSQL."""

from collections import defaultdict
from functools import partial
from operator import itemgetter

from jobs.converters.conversion import Conversion, Written, as_name, cause_of
from jobs.converters.database import Row, tables_at
from jobs.converters.quartz import java, triggers
from jobs.converters.quartz.calendars import calendars_in
from jobs.converters.quartz.jobs import USUAL_PRIORITY, Job, Trigger, add_jobs
from jobs.schedules.masks import DAY

JOB_KEY, TRIGGER_KEY = (
    "sched_name job_group job_name",
    "sched_name trigger_group trigger_name",
)
TRIGGER_TABLES = {
    "cron_triggers": f"{TRIGGER_KEY} cron_expression time_zone_id",
    "simple_triggers": f"{TRIGGER_KEY} repeat_count repeat_interval",
    "simprop_triggers": f"{TRIGGER_KEY} str_prop_1 str_prop_2 str_prop_3 int_prop_1 int_prop_2 "
    "long_prop_1 bool_prop_1 bool_prop_2",
}
TABLES = {
    "job_details": f"{JOB_KEY} description job_class_name is_nonconcurrent is_update_data "
    "requests_recovery job_data",
    "triggers": f"{TRIGGER_KEY} job_group job_name description next_fire_time priority "
    "trigger_state trigger_type start_time end_time calendar_name misfire_instr job_data",
    "calendars": "sched_name calendar_name calendar",
    "paused_trigger_grps": "sched_name trigger_group",
} | TRIGGER_TABLES
ALL_GROUPS = "_$_ALL_GROUPS_PAUSED_$_"
IF_MISSING = "is this a database of Quartz 2? Its tables may have another prefix or schema"

job_key = itemgetter(*JOB_KEY.split())
trigger_key = itemgetter(*TRIGGER_KEY.split())
calendar_key = itemgetter("sched_name", "calendar_name")
group_key = itemgetter("sched_name", "trigger_group")


def read(url: str, conversion: Conversion) -> None:
    with tables_at(url, IF_MISSING) as rows:
        prefix = conversion.options.table_prefix
        tables = {name: rows(prefix + name, columns) for name, columns in TABLES.items()}
    add_jobs(Store(tables, conversion).jobs(), conversion)


class Store:
    def __init__(self, tables: dict[str, list[Row]], conversion: Conversion) -> None:
        self.tables, self.conversion = tables, conversion
        self.is_shared = len({row["sched_name"] for row in tables["job_details"]}) > 1
        self.paused_groups = set(map(group_key, tables["paused_trigger_grps"]))
        self.calendar_names: dict[tuple[str, str], str] = {}
        self.calendar_faults: dict[tuple[str, str], str] = {}

    def jobs(self) -> list[Job]:
        if self.is_shared:
            self.conversion.note("", "there are several schedulers, so groups start with theirs")
        for row in sorted(self.tables["calendars"], key=calendar_key):
            self._add_calendar(row)
        details = {trigger_key(row): row for table in TRIGGER_TABLES for row in self.tables[table]}
        by_job = defaultdict(list)
        for row in sorted(self.tables["triggers"], key=trigger_key):
            if trigger := self._trigger(details.get(trigger_key(row), {}) | row):
                by_job[job_key(row)].append(trigger)
        rows = sorted(self.tables["job_details"], key=job_key)
        jobs = [self._job(row, by_job.pop(job_key(row), [])) for row in rows]
        for (_, group, name), orphans in by_job.items():
            for trigger in orphans:
                self.conversion.leave_out(trigger.place, f"there is no job {group}.{name}")
        return jobs

    def _full_name(self, key: tuple[str, ...]) -> str:
        return ".".join(key if self.is_shared else key[1:])

    def _add_calendar(self, row: Row) -> None:
        key, known = calendar_key(row), self.conversion.calendars
        name = as_name(self._full_name(key))
        try:
            chain = calendars_in(row["calendar"], name, self.conversion.options.timezone)
            if any(calendar.name in known for calendar in chain):
                raise ValueError(f"another calendar has taken the name {name}")
        except (ValueError, OverflowError) as error:
            self.calendar_faults[key] = cause_of(error)
            self.conversion.leave_out(f"calendar {self._full_name(key)}", cause_of(error))
        else:
            self.calendar_names[key] = name
            known.update((calendar.name, calendar) for calendar in chain)

    def _job(self, row: Row, its_triggers: list[Trigger]) -> Job:
        place = f"job {self._full_name(job_key(row))}"
        data, reasons = java.job_data(row["job_data"])
        if row["is_update_data"]:
            self.conversion.note(place, "it could change its own data; now every run gets the same")
        return Job(
            place=place,
            name=row["job_name"],
            group=row["job_group"],
            scheduler=row["sched_name"] if self.is_shared else "",
            description=row["description"],
            job_class=row["job_class_name"],
            data=data,
            reasons=reasons,
            recover=row["requests_recovery"],
            concurrent=not row["is_nonconcurrent"],
            triggers=its_triggers,
        )

    def _trigger(self, row: Row) -> Trigger | None:
        place, state = f"trigger {self._full_name(trigger_key(row))}", row["trigger_state"]
        if state in ("COMPLETE", "DELETED"):
            self.conversion.leave_out(place, "Quartz has finished with it")
            return None
        data, reasons = java.job_data(row["job_data"])
        if state == "ERROR":
            reasons.append("Quartz had stopped it after an error")
        calendar = self.calendar_names.get(calendar_key(row))
        if row["calendar_name"] and not calendar:
            fault = self.calendar_faults.get(calendar_key(row), "it is not in the database")
            reasons.append(f"its calendar {row['calendar_name']} can't be read: {fault}")
        held = bool({group_key(row), (row["sched_name"], ALL_GROUPS)} & self.paused_groups)
        if held and not state.startswith("PAUSED"):
            self.conversion.note(place, "it is paused, because its trigger group is")
        zone = (
            row.get("str_prop_2") if row["trigger_type"] == "CAL_INT" else row.get("time_zone_id")
        )
        due = row["next_fire_time"] or 0
        return Trigger(
            place=place,
            name=row["trigger_name"],
            description=row["description"],
            data=data,
            reasons=reasons,
            schedule=partial(_schedule, row),
            zone=zone,
            priority=USUAL_PRIORITY if row["priority"] is None else row["priority"],
            calendar=calendar,
            paused=held or state.startswith("PAUSED"),
            next_fire=java.instant(due) if state == "WAITING" and 0 < due < 10**14 else None,
        )


def _schedule(row: Row, zone: str) -> triggers.Schedule:
    shared: Written = {
        "zone": zone,
        "start": java.instant(row["start_time"]),
        "end": java.instant(row["end_time"]) if (row["end_time"] or 0) > 0 else None,
        "misfire_code": row["misfire_instr"] or triggers.SMART,
    }
    match row:
        case {"trigger_type": "CRON", "cron_expression": expression}:
            return triggers.Cron(expression=expression, **shared)
        case {"trigger_type": "SIMPLE", "repeat_count": repeats, "repeat_interval": interval}:
            return triggers.Simple(repeats=repeats, milliseconds=interval, **shared)
        case {"trigger_type": "CAL_INT", "int_prop_1": int(interval), "str_prop_1": str(unit)}:
            skips = bool(row["bool_prop_1"] and row["bool_prop_2"])
            return triggers.CalendarInterval(
                interval=interval, unit=unit, skips_missing_hour=skips, **shared
            )
        case {"trigger_type": "DAILY_I", "int_prop_1": int(interval), "str_prop_1": str(unit)}:
            return triggers.DailyInterval(interval=interval, unit=unit, **_daily(row), **shared)
        case {"trigger_type": "BLOB"}:
            raise ValueError("it is of a class of its own, whose times only Java can work out")
    raise ValueError(f"no row gives the times of this {row['trigger_type']} trigger")


def _daily(row: Row) -> Written:
    def second(parts: list[str], default: int) -> int:
        if not any(parts):
            return default
        hour, minute, seconds = map(int, parts)
        return hour * 3600 + minute * 60 + seconds

    times, repeats = (row["str_prop_3"] or "").split(","), row["long_prop_1"]
    is_endless = repeats in (None, triggers.ENDLESS)
    return {
        "weekdays": sorted(int(day) for day in (row["str_prop_2"] or "").split(",") if day),
        "opens": second(times[:3], 0),
        "closes": second(times[3:], DAY - 1),
        "runs_left": None if is_endless else repeats + 1 - (row["int_prop_2"] or 0),
    }
