import sys
from json import dumps
from typing import Any

from django.core.management import BaseCommand, CommandParser

from jobs.jobfile.exporting import export, exported
from jobs.operations.access import Actor


class Command(BaseCommand):
    help = "Print the jobs as a job file. Applying it changes nothing."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--group",
            action="append",
            default=[],
            help="Only this group, with the pools and calendars that it uses. May be repeated",
        )
        parser.add_argument("--json", action="store_true", help="Write JSON instead of YAML")

    def handle(self, *, group: list[str], json: bool, **_: Any) -> None:
        actor = Actor.at_command_line()
        if json:
            print(dumps(exported(actor, group), indent=2))
        else:  # A job file is UTF-8, whatever the locale.
            sys.stdout.buffer.write(export(actor, group).encode())
