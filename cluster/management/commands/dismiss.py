from argparse import ArgumentParser
from typing import Any

from jobs.management.api import segment
from jobs.management.base import ApiCommand
from jobs.management.terminal import printable


class Command(ApiCommand):
    help = "Stop listing a node that has stopped or died."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("node", metavar="NODE", help="Its name")

    def handle(self, *, node: str, **_: Any) -> None:
        self.api.post("nodes", segment("node", node), "dismiss")
        print(printable(f"Dismissed {node}."))
