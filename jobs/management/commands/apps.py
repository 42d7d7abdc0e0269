from typing import Any

from django.core.management import BaseCommand, CommandParser

from jobs.management.arguments import add_json
from jobs.management.terminal import print_json, print_table
from jobs.operations.access import Actor
from jobs.queries.apps import app_rows, visible_apps

HEADINGS = ("NAME", "GROUP", "WORKERS", "NODES", "FAULTS")


class Command(BaseCommand):
    help = "List the apps, with the live nodes that have each."

    def add_arguments(self, parser: CommandParser) -> None:
        add_json(parser)

    def handle(self, *, json: bool, **_: Any) -> None:
        actor = Actor.at_command_line()
        rows = app_rows(actor, visible_apps(actor))
        if json:
            print_json(rows)
            return
        cells = (
            (
                *(row["name"], row["group"], row["workers"], ", ".join(row["nodes"]) or None),
                "; ".join(f"on {node} it {why}" for node, why in row["faults"].items()) or None,
            )
            for row in rows
        )
        print_table(HEADINGS, cells, "There are no apps. A job file defines them under apps.")
