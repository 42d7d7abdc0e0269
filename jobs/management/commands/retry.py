from typing import Any

from django.core.management import BaseCommand, CommandParser

from jobs.management.arguments import add_run, add_wait
from jobs.management.tail import announce_and_follow
from jobs.operations.access import Actor
from jobs.operations.running import rerun
from jobs.queries.runs import find_run


class Command(BaseCommand):
    help = "Make one more attempt at a run that has ended. Prints the new run's id."

    def add_arguments(self, parser: CommandParser) -> None:
        add_run(parser)
        add_wait(parser)
        parser.add_argument(
            "--from", dest="start", metavar="STEP", help="Repeat this step too, and all after it"
        )

    def handle(self, *, run: int, wait: bool, start: str | None, **_: Any) -> None:
        actor = Actor.at_command_line()
        [attempt] = rerun(actor, [find_run(actor, run)], start=start)
        announce_and_follow(attempt, wait)
