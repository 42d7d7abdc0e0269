from typing import Any

from django.core.management import BaseCommand, CommandParser

from cluster.attention.acknowledging import acknowledge, unacknowledge
from jobs.operations.access import Actor
from jobs.schedules.words import counted


class Command(BaseCommand):
    help = "Acknowledge something that needs attention, until it ends or happens anew."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("keys", metavar="KEY", nargs="+", help="As `attention` shows it")
        parser.add_argument("--undo", action="store_true", help="Make it need attention again")

    def handle(self, *, keys: list[str], undo: bool, **_: Any) -> None:
        actor = Actor.at_command_line()
        if undo:
            unacknowledge(actor, keys)
            print("It needs attention again.")
        else:
            print(f"Acknowledged {counted(acknowledge(actor, keys), 'item')}.")
