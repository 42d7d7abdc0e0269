from typing import Any

from django.core.management import BaseCommand, CommandParser

from jobs.management.arguments import add_json, add_limit
from jobs.management.terminal import print_json, printable
from jobs.operations.access import Actor
from jobs.queries.names import Names, every_kind


class Command(BaseCommand):
    help = "Print the names of a kind that are like what is typed, the closest first."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("kind", choices=every_kind())
        parser.add_argument("typed", metavar="PART", nargs="?", default="", help="Part of a name")
        add_limit(parser)
        add_json(parser)

    def handle(self, *, kind: str, typed: str, limit: int, json: bool, **_: Any) -> None:
        names = Names(Actor.at_command_line()).like(kind, typed, limit)
        if json:
            print_json(names)
        else:
            print(printable("".join(f"{name}\n" for name in names)), end="")
