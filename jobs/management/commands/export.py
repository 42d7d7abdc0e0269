import sys
from argparse import ArgumentParser
from json import dumps
from typing import Any

from jobs.management.base import ApiCommand


class Command(ApiCommand):
    help = "Print the jobs as a job file. Applying it changes nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--group",
            action="append",
            default=[],
            help="Only this group, with the pools and calendars that it uses. May be repeated",
        )
        parser.add_argument("--json", action="store_true", help="Write JSON instead of YAML")

    def handle(self, *, group: list[str], json: bool, **_: Any) -> None:
        if json:
            print(dumps(self.api.get("export", group=group, format="json"), indent=2))
        else:  # A job file is UTF-8, whatever the locale.
            sys.stdout.buffer.write(self.api.send("GET", "export", group=group))
