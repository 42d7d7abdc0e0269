from typing import Any

from django.core.management import BaseCommand, CommandParser

from jobs.management.arguments import add_json, add_limit, add_search
from jobs.management.terminal import print_json, print_table, warn
from jobs.operations.access import Actor
from jobs.queries.names import Names
from jobs.queries.tasks import TASK_STATES, in_state, named_like, order_for, task_rows, tasks_for

TASK_HEADINGS = ("GROUP", "KEY", "NAME", "STATE", "DUE (UTC)", "RUN", "REASON")
COLUMNS = ("group", "key", "name", "state", "at", "run", "reason")


class Command(BaseCommand):
    help = "List the future tasks, newest first. With a state, by their time."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--group", default="", help="Only this group")
        parser.add_argument("--state", choices=[state.value for state in TASK_STATES])
        add_search(parser, "the name, the key or the group")
        add_limit(parser)
        add_json(parser)

    def handle(
        self, *, group: str, state: str | None, search: str, limit: int, json: bool, **_: Any
    ) -> None:
        actor = Actor.at_command_line()
        warn(Names(actor).warnings({"group": group}))
        tasks = tasks_for(actor, group).filter(named_like(search)).order_by(*order_for(state))
        rows = task_rows(list((in_state(tasks, state) if state else tasks)[:limit]))
        if json:
            print_json(rows)
        else:
            cells = ([row.get(column) or None for column in COLUMNS] for row in rows)
            print_table(TASK_HEADINGS, cells, "No tasks.")
