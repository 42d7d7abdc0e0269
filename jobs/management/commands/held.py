from argparse import ArgumentParser
from typing import Any

from jobs.management.arguments import add_json, add_limit
from jobs.management.base import ApiCommand
from jobs.management.held_runs import add_filters, filters_in
from jobs.management.terminal import moment, print_json, print_table, remark

HEADINGS = ("RUN", "JOB", "KIND", "DUE (UTC)", "ATTEMPT", "TASK")


class Command(ApiCommand):
    help = "List the runs that a restore holds, oldest first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_filters(parser)
        add_limit(parser)
        add_json(parser)

    def handle(self, *, limit: int, json: bool, **options: Any) -> None:
        rows = list(self.api.items("held", most=limit + 1, **filters_in(options)))
        if json:
            print_json(rows[:limit])
        else:
            print_table(HEADINGS, map(_cells, rows[:limit]), "No such run is held.")
        if rows[limit:]:
            remark(f"There are more than these {limit:,}. Raise --limit to see them.")


def _cells(run: dict[str, Any]) -> tuple[object, ...]:
    return run["id"], run["job"], run["kind"], moment(run["due_at"]), run["attempt"], run["task"]
