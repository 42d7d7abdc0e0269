from argparse import ArgumentParser
from typing import Any

from jobs.management.arguments import add_run, add_wait
from jobs.management.base import ApiCommand
from jobs.management.tail import announce_and_follow


class Command(ApiCommand):
    help = "Make one more attempt at a run that has ended. Prints the new run's id."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_run(parser)
        add_wait(parser)
        parser.add_argument(
            "--from", dest="start", metavar="STEP", help="Repeat this step too, and all after it"
        )

    def handle(self, *, run: int, wait: bool, start: str | None, **_: Any) -> None:
        attempt = self.api.post("runs", run, "retry", body={"from": start})
        number = attempt["id"]
        subject = self.api.get("runs", number)["subject"] if attempt["task"] else attempt["job"]
        announce_and_follow(self.api, number, subject, wait)
