from argparse import ArgumentParser
from typing import Any

from jobs.management.arguments import add_json
from jobs.management.base import ApiCommand
from jobs.management.terminal import print_json, print_table

HEADINGS = ("KEY", "ACKNOWLEDGED BY", "TROUBLE", "DETAIL")


class Command(ApiCommand):
    help = "List what needs attention, as the overview does."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_json(parser)

    def handle(self, *, json: bool, **_: Any) -> None:
        rows = self.api.get("attention")["items"]
        if json:
            print_json(rows)
        else:
            cells = [(r["key"], r["acknowledged_by"], r["title"], r["detail"]) for r in rows]
            print_table(HEADINGS, cells, "All is well.")
