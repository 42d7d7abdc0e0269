from typing import Any

from django.core.management import BaseCommand, CommandParser

from jobs.operations.access import Actor
from jobs.operations.apps import reload_apps
from jobs.queries.apps import find_app


class Command(BaseCommand):
    help = "Replace an app's workers on every node, each after its current run."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("app", metavar="APP")

    def handle(self, *, app: str, **_: Any) -> None:
        actor = Actor.at_command_line()
        reload_apps(actor, [find_app(actor, app)])
        self.stdout.write(f"Reloaded {app}: its next runs get new workers.")
