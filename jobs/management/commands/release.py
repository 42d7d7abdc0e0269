from argparse import ArgumentParser
from typing import Any

from jobs.exceptions import Refusal
from jobs.management.base import ApiCommand
from jobs.management.held_runs import add_filters, filters_in
from jobs.management.progress import working


class Command(ApiCommand):
    help = "Let runs that a restore holds start. Any that ran after the backup runs again."
    verb, doing = "release", "Releasing"

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_filters(parser)
        parser.add_argument("--all", action="store_true", help="Needed if nothing else is given")

    def handle(self, **options: Any) -> None:
        chosen = filters_in(options) | {"all": options["all"]}
        if not any(chosen.values()):
            raise Refusal(f"Say which runs to {self.verb}, or add --all. See `tickwell held`.")
        with working(self.doing):
            outcome = self.api.post("held", self.verb, body=chosen)
        print(outcome["sentence"])
