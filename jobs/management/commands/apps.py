from argparse import ArgumentParser
from typing import Any

from jobs.management.arguments import add_json
from jobs.management.base import ApiCommand
from jobs.management.terminal import print_json, print_table

HEADINGS = ("NAME", "GROUP", "WORKERS", "NODES", "FAULTS")


class Command(ApiCommand):
    help = "List the apps, with the live nodes that have each."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_json(parser)

    def handle(self, *, json: bool, **_: Any) -> None:
        rows = list(self.api.items("apps"))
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
