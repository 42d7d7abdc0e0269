from typing import Any

from django.core.management import BaseCommand, CommandParser

from cluster.operations import dismiss
from jobs.management.terminal import printable
from jobs.operations.access import Actor


class Command(BaseCommand):
    help = "Stop listing a node that has stopped or died."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("node", metavar="NODE", help="Its name")

    def handle(self, *, node: str, **_: Any) -> None:
        dismiss(Actor.at_command_line(), node)
        print(printable(f"Dismissed {node}."))
