from argparse import ArgumentParser
from typing import Any

from jobs.exceptions import Refusal
from jobs.management.arguments import (
    JOB_HELP,
    RUN_STATES,
    add_json,
    add_last,
    add_limit,
    add_search,
    known_job,
    positive,
)
from jobs.management.base import ApiCommand
from jobs.management.terminal import moment, print_json, print_table, short_item, shortened
from jobs.specs.names import CARRIER

RUN_HEADINGS = ("RUN", "JOB", "STATE", "DUE (UTC)", "LATE", "TOOK", "ATTEMPT", "NODE", "REASON")
CHILD_HEADINGS = ("RUN", "STEP", "ITEM", "STATE", "TOOK", "ATTEMPT", "NODE", "OUTPUTS", "REASON")


class Command(ApiCommand):
    help = "List the runs that are or were due, newest first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--job", help=f"{JOB_HELP}. It may have been deleted")
        parser.add_argument("--state", choices=RUN_STATES, action="append", help="Repeatable")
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
        parent, words = given["parent"], given["search"].strip()
        if parent and (job is not None or words or given["last"]):
            raise Refusal("--parent goes only with --state, --node and --step")
        if given["step"] and not parent:
            raise Refusal("--step needs --parent")
        filters: dict[str, Any] = {"state": state, "node": node}
        if parent:
            filters |= {"parent": parent, "step": given["step"]}
        else:
            filters |= {"job": known_job(self.api, job), "q": words, "last": given["last"]}
        rows = list(self.api.items("runs", most=None if parent else limit, **filters))
        if json:
            print_json(rows)
        elif parent:
            cells = (_child_cells(row, parent) for row in rows)
            print_table(CHILD_HEADINGS, cells, f"Run {parent} has no such steps.")
        else:
            print_table(RUN_HEADINGS, map(_cells, rows), "No runs.")


def _child_cells(run: dict[str, Any], parent: int) -> tuple[object, ...]:
    number, _, state, _, _, took, attempt, node, reason = _cells(run)
    item = None if run["item"] is None else short_item(run["item"])
    outputs = shortened(run["outputs"], 60) if run["outputs"] else None
    reason = reason if run["parent"] == parent else f"kept from run {run['parent']}"
    return number, run["step"], item, state, took, attempt, node, outputs, reason


def _cells(run: dict[str, Any]) -> tuple[object, ...]:
    due = moment(run["scheduled_for"])
    late = _between(run["due_at"], run["started_at"])
    took = _between(run["started_at"], run["finished_at"])
    reason = f"{run['count']:,} slots: {run['reason']}" if run["count"] > 1 else run["reason"]
    if until := moment(run["awaits_until"]):
        reason = f"awaits its result until {until:%Y-%m-%d %H:%M:%S}"
    job = run["job"].replace(CARRIER, f"(task {run['task']})") if run["task"] else run["job"]
    return run["id"], job, run["state"], due, late, took, run["attempt"], run["node"], reason


def _between(start: str | None, end: str | None) -> str | None:
    first, last = moment(start), moment(end)
    return f"{(last - first).total_seconds():.3f}s" if first and last else None
