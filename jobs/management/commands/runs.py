from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser
from django.utils.text import Truncator

from jobs.actions.placeholders import as_text
from jobs.management.arguments import JOB_HELP, add_json, add_last, add_limit, add_search, positive
from jobs.management.step_tail import short_item
from jobs.management.terminal import print_json, print_table, warn
from jobs.models import Run, State
from jobs.operations.access import Actor
from jobs.queries.history import Filters, History
from jobs.queries.jobs import find_job
from jobs.queries.names import Names
from jobs.queries.rows import RunRow
from jobs.queries.runs import find_run
from jobs.queries.workflows import RowWithOutputs, all_child_rows, matching_children
from jobs.specs.names import CARRIER

RUN_HEADINGS = ("RUN", "JOB", "STATE", "DUE (UTC)", "LATE", "TOOK", "ATTEMPT", "NODE", "REASON")
CHILD_HEADINGS = ("RUN", "STEP", "ITEM", "STATE", "TOOK", "ATTEMPT", "NODE", "OUTPUTS", "REASON")


class Command(BaseCommand):
    help = "List the runs that are or were due, newest first."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--job", help=f"{JOB_HELP}. It may have been deleted")
        parser.add_argument("--state", choices=State.values, action="append", help="Repeatable")
        parser.add_argument("--node", help="Only those that this node started")
        parser.add_argument(
            "--parent",
            type=positive,
            metavar="RUN",
            help="This workflow's steps and items, all of them",
        )
        parser.add_argument("--step", default="", help="With --parent: only this step's")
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
        if given["parent"]:
            if job or filters.name or filters.last:
                raise CommandError("--parent goes only with --state, --node and --step")
            _list_children(actor, find_run(actor, given["parent"]), filters, given["step"], json)
            return
        if given["step"]:
            raise CommandError("--step needs --parent")
        rows = list(History(actor, filters).rows(limit))
        if json:
            print_json(rows)
        else:
            print_table(RUN_HEADINGS, map(_cells, rows), "No runs.")


def _list_children(actor: Actor, parent: Run, filters: Filters, step: str, json: bool) -> None:
    children = matching_children(parent, filters.states, filters.node, step).order_by("pk")
    rows = list(all_child_rows(actor, parent, children))
    if json:
        print_json(rows)
    else:
        cells = (_child_cells(row, parent) for row in rows)
        print_table(CHILD_HEADINGS, cells, f"Run {parent.pk} has no such steps.")


def _child_cells(run: RowWithOutputs, parent: Run) -> tuple[object, ...]:
    number, _, state, _, _, took, attempt, node, reason = _cells(run)
    item = None if run["item"] is None else short_item(run["item"])
    outputs = Truncator(as_text(run["outputs"])).chars(60) if run["outputs"] else None
    reason = reason if run["parent"] == parent.pk else f"kept from run {run['parent']}"
    return number, run["step"], item, state, took, attempt, node, outputs, reason


def _cells(run: RunRow) -> tuple[object, ...]:
    due, started, finished = run["scheduled_for"], run["started_at"], run["finished_at"]
    late = f"{(started - run['due_at']).total_seconds():.3f}s" if started else None
    took = f"{(finished - started).total_seconds():.3f}s" if started and finished else None
    reason = f"{run['count']:,} slots: {run['reason']}" if run["count"] > 1 else run["reason"]
    if run["awaits_until"]:
        reason = f"awaits its result until {run['awaits_until']:%Y-%m-%d %H:%M:%S}"
    job = run["job"].replace(CARRIER, f"(task {run['task']})") if run["task"] else run["job"]
    return run["id"], job, run["state"], due, late, took, run["attempt"], run["node"], reason
