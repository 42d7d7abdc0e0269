from argparse import ArgumentParser
from typing import Any

from jobs.exceptions import Conflict
from jobs.management.arguments import add_run
from jobs.management.base import ApiCommand
from jobs.management.terminal import printable


class Command(ApiCommand):
    help = "Cancel a run that is waiting or running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_run(parser)

    def handle(self, *, run: int, **_: Any) -> None:
        try:
            now = self.api.post("runs", run, "cancel")
        except Conflict as conflict:
            raise Conflict(f"run {run} can't be cancelled: {conflict}") from None
        if now["state"] == "running":
            print(printable(f"Asked {now['node']} to stop run {run}."))
        else:
            print(f"Cancelled run {run}.")
