from argparse import ArgumentParser
from typing import Any

from jobs.management.arguments import TASK_STATES, add_json, add_limit, add_search
from jobs.management.base import ApiCommand
from jobs.management.terminal import moment, print_json, print_table

TASK_HEADINGS = ("GROUP", "KEY", "NAME", "STATE", "DUE (UTC)", "RUN", "REASON")
COLUMNS = ("group", "key", "name", "state", "at", "run", "reason")


class Command(ApiCommand):
    help = "List the future tasks, newest first. With a state, by their time."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--group", default="", help="Only this group")
        parser.add_argument("--state", choices=TASK_STATES)
        add_search(parser, "the name, the key or the group")
        add_limit(parser)
        add_json(parser)

    def handle(
        self, *, group: str, state: str | None, search: str, limit: int, json: bool, **_: Any
    ) -> None:
        rows = list(self.api.items("tasks", most=limit, group=group, state=state, q=search))
        if json:
            print_json(rows)
        else:
            shown = (row | {"at": moment(row["at"])} for row in rows)
            cells = ([row[column] or None for column in COLUMNS] for row in shown)
            print_table(TASK_HEADINGS, cells, "No tasks.")
