from typing import Any

from django.core.management import BaseCommand, CommandParser

from cluster.attention.findings import finding_rows
from cluster.attention.items import Survey
from jobs.engine.sql import database_now
from jobs.management.arguments import add_json
from jobs.management.terminal import print_json, print_table
from jobs.operations.access import Actor

HEADINGS = ("KEY", "ACKNOWLEDGED BY", "TROUBLE", "DETAIL")


class Command(BaseCommand):
    help = "List what needs attention, as the overview does."

    def add_arguments(self, parser: CommandParser) -> None:
        add_json(parser)

    def handle(self, *, json: bool, **_: Any) -> None:
        rows = finding_rows(Survey(Actor.at_command_line(), database_now()))
        if json:
            print_json(rows)
        else:
            cells = [(r["key"], r["acknowledged_by"], r["title"], r["detail"]) for r in rows]
            print_table(HEADINGS, cells, "All is well.")
