from typing import Any

from django.core.management import BaseCommand, CommandParser
from django.db.models.functions import Now

from jobs.management.arguments import JOB_HELP, add_json, positive
from jobs.management.terminal import print_json, print_table
from jobs.models import Job, Run, State
from jobs.queries.rows import RunRow, run_rows
from jobs.specs.names import CARRIER, split_job

HEADINGS = ("RUN", "JOB", "STATE", "DUE (UTC)", "LATE", "TOOK", "ATTEMPT", "NODE", "REASON")


class Command(BaseCommand):
    help = "List the runs that are or were due, newest first."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--job", help=f"{JOB_HELP}. It may have been deleted")
        parser.add_argument("--state", choices=State.values, action="append", help="Repeatable")
        parser.add_argument("--node", help="Only those that this node started")
        parser.add_argument("--limit", type=positive, default=50, help="Default: %(default)s")
        add_json(parser)

    def handle(
        self, *, job: str | None, state: list[str], node: str, limit: int, json: bool, **_: Any
    ) -> None:
        runs = Run.objects.filter(scheduled_for__lte=Now()).order_by("-scheduled_for", "-id")
        if job is not None:
            group, name = split_job(job)
            found = Job.with_deleted.filter(group=group, name=name).first()
            runs = runs.filter(job=found or Job.objects.named(job))
        if state:
            runs = runs.filter(state__in=state)
        if node:
            runs = runs.filter(node=node)
        rows = run_rows(runs[:limit])
        if json:
            print_json(rows)
        else:
            print_table(HEADINGS, map(_cells, rows), "No runs.")


def _cells(run: RunRow) -> tuple[object, ...]:
    due, started, finished = run["scheduled_for"], run["started_at"], run["finished_at"]
    late = f"{(started - due).total_seconds():.3f}s" if started else None
    took = f"{(finished - started).total_seconds():.3f}s" if started and finished else None
    reason = f"{run['count']:,} slots: {run['reason']}" if run["count"] > 1 else run["reason"]
    if run["awaits_until"]:
        reason = f"awaits its result until {run['awaits_until']:%Y-%m-%d %H:%M:%S}"
    job = run["job"].replace(CARRIER, f"(task {run['task']})") if run["task"] else run["job"]
    return run["id"], job, run["state"], due, late, took, run["attempt"], run["node"], reason
