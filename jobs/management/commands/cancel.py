from typing import Any

from django.core.management import BaseCommand, CommandParser

from jobs.exceptions import Conflict
from jobs.management.arguments import add_run
from jobs.management.terminal import printable
from jobs.models import State
from jobs.operations.access import Actor
from jobs.operations.running import cancel
from jobs.queries.runs import find_run


class Command(BaseCommand):
    help = "Cancel a run that is waiting or running."

    def add_arguments(self, parser: CommandParser) -> None:
        add_run(parser)

    def handle(self, *, run: int, **_: Any) -> None:
        actor = Actor.at_command_line()
        try:
            cancel(actor, [find_run(actor, run)])
        except Conflict as conflict:
            raise Conflict(f"run {run} can't be cancelled: {conflict}") from None
        if (now := find_run(actor, run)).state == State.RUNNING:
            print(printable(f"Asked {now.node} to stop run {run}."))
        else:
            print(f"Cancelled run {run}.")
