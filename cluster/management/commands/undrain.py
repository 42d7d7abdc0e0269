from typing import Any

from django.core.management import BaseCommand, CommandParser

from cluster.operations import set_draining
from jobs.management.terminal import printable, remark
from jobs.operations.access import Actor


class Command(BaseCommand):
    help = "Let a drained node take runs again."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("node", metavar="NODE", help="Its name")

    def handle(self, *, node: str, **_: Any) -> None:
        if all(found.stopping for found in set_draining(Actor.at_command_line(), node, False)):
            remark(f"{node} was signalled to stop, so it still takes no runs.")
        else:
            print(printable(f"{node} takes runs again."))
