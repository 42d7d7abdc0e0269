from argparse import ArgumentParser
from typing import Any

from jobs.management.api import segment
from jobs.management.base import ApiCommand
from jobs.management.terminal import printable


class Command(ApiCommand):
    help = "Replace an app's workers on every node, each after its current run."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("app", metavar="APP")

    def handle(self, *, app: str, **_: Any) -> None:
        self.api.post("apps", segment("app", app), "reload")
        print(printable(f"Reloaded {app}: its next runs get new workers."))
