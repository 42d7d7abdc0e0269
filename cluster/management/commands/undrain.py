from argparse import ArgumentParser
from typing import Any

from jobs.management.api import segment
from jobs.management.base import ApiCommand
from jobs.management.terminal import printable, remark


class Command(ApiCommand):
    help = "Let a drained node take runs again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("node", metavar="NODE", help="Its name")

    def handle(self, *, node: str, **_: Any) -> None:
        starts = self.api.post("nodes", segment("node", node), "undrain")["items"]
        if any(start["state"] == "alive" for start in starts):
            print(printable(f"{node} takes runs again."))
        else:
            remark(f"{node} was signalled to stop, so it still takes no runs.")
