"""The tables of Trendyol's scheduler-service: REST jobs, bean jobs and waiting future jobs."""

import re
from collections import Counter
from datetime import timedelta
from operator import itemgetter

from jobs.actions.remote_method import AGENT, TASK_ID
from jobs.converters.conversion import OVERDUE, Conversion, Written, literal
from jobs.converters.database import Row, tables_at
from jobs.schedules import parse_instant

SCHEDULED = "id name application cron_expression job_type active url"
JOB_TABLES = {
    "rest_scheduled_job": "id path method payload",
    "bean_scheduled_job": "id bean_name method_name",
}
FUTURE = "task_id start_time expire_time name future_job_status application url path method payload"
FROM_ZERO = re.compile(r"(?:\*|0+)(?:-(\d+))?/(\d+)")


def read(url: str, conversion: Conversion) -> None:
    with tables_at(url, if_missing="is this the database of Trendyol's scheduler?") as rows:
        scheduled, future = rows("scheduled_jobs", SCHEDULED), rows("future_jobs", FUTURE)
        details = {
            (kind, row["id"]): row
            for kind, columns in JOB_TABLES.items()
            for row in rows(f"{kind}s", columns)
        }
    for row in sorted(scheduled, key=itemgetter("id")):
        with conversion.entry(place := f"scheduled job {row['id']} ({row['name']})"):
            if not (detail := details.get((row["job_type"], row["id"]))):
                raise ValueError(f"no row says what this {row['job_type']} calls")
            _add_scheduled(place, row | detail, conversion)
    for row in sorted(future, key=itemgetter("task_id")):
        if row["future_job_status"] == "WAITING":
            with conversion.entry(place := f"future job {row['task_id']} ({row['name']})"):
                _add_future(place, row, conversion)
    for status, count in sorted(Counter(str(row["future_job_status"]) for row in future).items()):
        if status != "WAITING":
            conversion.note("", f"future jobs that are {status} ({count:,}) are history, and stay")


def _add_scheduled(place: str, row: Row, conversion: Conversion) -> None:
    written = " ".join((row["cron_expression"] or "").split())
    if (cron := modern_cron(written)) != written:
        conversion.note(place, f"old Spring's {written} is written {cron}, for the same days")
    if row["job_type"] == "rest_scheduled_job":
        action = {"http": _call(row, {"x-correlationId": TASK_ID, "X-TASK-ID": TASK_ID})}
    else:
        target = {"url": row["url"], "bean": row["bean_name"], "method": row["method_name"]}
        action = {"remote_method": {key: literal(text or "") for key, text in target.items()}}
    zone = conversion.options.timezone
    job = {
        "name": row["name"] or str(row["id"]),
        "group": row["application"],
        "triggers": [{"cron": cron, "dialect": "spring", "timezone": zone, "misfire": "skip"}],
        "overlap": "allow",
        "await_result": True,
        "paused": not row["active"],
    }
    conversion.add(place, job | action)
    conversion.note(
        "",
        "as in Trendyol, a scheduled job's run ends when its result is reported, and it times out "
        "after 1h without one; remove await_result where a service reports none",
    )


def _add_future(place: str, row: Row, conversion: Conversion) -> None:
    zone = conversion.options.timezone
    start = parse_instant(row["start_time"], zone)
    trigger: Written = {"at": start, "timezone": zone}
    if row["expire_time"]:
        if (expiry := parse_instant(row["expire_time"], zone)) < max(start, conversion.now):
            raise ValueError(f"it expires at {expiry.isoformat()}, before it could start")
        trigger |= {"misfire": "skip", "misfire_threshold": max(expiry - start, timedelta(0, 1))}
    job = {
        "name": f"{row['name'] or 'future'}-{row['task_id']}",
        "group": row["application"],
        "http": _call(row, {"x-correlationId": literal(str(row["task_id"]))}),
        "triggers": [trigger],
    }
    conversion.add(place, job, [OVERDUE] if start <= conversion.now else ())


def _call(row: Row, headers: dict[str, str]) -> Written:
    return {
        "method": row["method"],
        "url": literal((row["url"] or "") + (row["path"] or "")),
        "headers": {"Content-Type": "application/json", "x-agentname": AGENT} | headers,
        "body": row["payload"] and literal(row["payload"]),
    }


def modern_cron(expression: str) -> str:
    """Spring before 5.3 counted both day fields from 0, so `*/2` meant even days."""
    if len(fields := expression.split()) != 6:
        return expression
    fields[3] = ",".join(map(_days_of_month, fields[3].split(",")))
    fields[5] = fields[5].replace("*/", "0-7/")
    return " ".join(fields)


def _days_of_month(item: str) -> str:
    if stepped := FROM_ZERO.fullmatch(item):
        return f"{stepped[2]}-{stepped[1] or 31}/{stepped[2]}"
    return re.sub(r"^0+-", "1-", item)
