from argparse import ArgumentParser
from typing import Any

from jobs.management.arguments import KINDS_OF_NAME, add_json, add_limit
from jobs.management.base import ApiCommand
from jobs.management.terminal import print_json, printable
from jobs.specs.names import MOST_NAMES


class Command(ApiCommand):
    help = "Print the names of a kind that are like what is typed, the closest first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("kind", choices=KINDS_OF_NAME)
        parser.add_argument("typed", metavar="PART", nargs="?", default="", help="Part of a name")
        add_limit(parser)
        add_json(parser)

    def handle(self, *, kind: str, typed: str, limit: int, json: bool, **_: Any) -> None:
        names = self.api.get("names", kind, q=typed, limit=min(limit, MOST_NAMES))["items"]
        if json:
            print_json(names)
        else:
            print(printable("".join(f"{name}\n" for name in names)), end="")
