from typing import Any

from django.core.management import BaseCommand, CommandParser

from jobs.management.arguments import JOB_HELP, add_json, add_last, add_limit, add_search
from jobs.management.terminal import print_json, print_table, warn
from jobs.models import State
from jobs.operations.access import Actor
from jobs.queries.history import Filters, History
from jobs.queries.jobs import find_job
from jobs.queries.names import Names
from jobs.queries.rows import RunRow
from jobs.specs.names import CARRIER

RUN_HEADINGS = ("RUN", "JOB", "STATE", "DUE (UTC)", "LATE", "TOOK", "ATTEMPT", "NODE", "REASON")


class Command(BaseCommand):
    help = "List the runs that are or were due, newest first."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--job", help=f"{JOB_HELP}. It may have been deleted")
        parser.add_argument("--state", choices=State.values, action="append", help="Repeatable")
        parser.add_argument("--node", help="Only those that this node started")
        add_search(parser, "the job's group or name")
        add_last(parser)
        add_limit(parser)
        add_json(parser)

    def handle(
        self, *, job: str | None, state: list[str], node: str, limit: int, json: bool, **given: Any
    ) -> None:
        actor = Actor.at_command_line()
        filters = Filters(
            job=None if job is None else find_job(actor, job, include_deleted=True),
            states=[State(name) for name in state or ()],
            node=node or "",
            name=given["search"].strip(),
            last=given["last"],
        )
        warn(Names(actor).warnings({"nodes": node}))
        rows = list(History(actor, filters).rows(limit))
        if json:
            print_json(rows)
        else:
            print_table(RUN_HEADINGS, map(_cells, rows), "No runs.")


def _cells(run: RunRow) -> tuple[object, ...]:
    due, started, finished = run["scheduled_for"], run["started_at"], run["finished_at"]
    late = f"{(started - run['due_at']).total_seconds():.3f}s" if started else None
    took = f"{(finished - started).total_seconds():.3f}s" if started and finished else None
    reason = f"{run['count']:,} slots: {run['reason']}" if run["count"] > 1 else run["reason"]
    if run["awaits_until"]:
        reason = f"awaits its result until {run['awaits_until']:%Y-%m-%d %H:%M:%S}"
    job = run["job"].replace(CARRIER, f"(task {run['task']})") if run["task"] else run["job"]
    return run["id"], job, run["state"], due, late, took, run["attempt"], run["node"], reason
