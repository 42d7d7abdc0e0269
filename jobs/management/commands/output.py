from argparse import ArgumentParser
from typing import Any

from jobs.management.arguments import add_run
from jobs.management.base import ApiCommand
from jobs.management.tail import follow
from jobs.management.terminal import print_json, printable, remark


class Command(ApiCommand):
    help = "Print what a run printed, or was answered."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_run(parser)
        mode = parser.add_mutually_exclusive_group()
        mode.add_argument("--wait", action="store_true", help="Follow it, and exit as it does")
        mode.add_argument("--raw", action="store_true", help="Leave control characters as they are")
        mode.add_argument("--outputs", action="store_true", help="Its named outputs, as JSON")

    def handle(self, *, run: int, wait: bool, raw: bool, outputs: bool, **_: Any) -> None:
        if wait:
            follow(self.api, run)
            return
        found = self.api.get("runs", run)
        if outputs:
            print_json(found["outputs"])
        elif found["is_workflow"]:
            remark(f"Its steps have the output. To list them: tickwell runs --parent {run}")
        else:
            print(found["output"] if raw else printable(found["output"]), end="", flush=True)
        if not found["finished_at"]:
            remark(f"Run {run} is still {found['state']}.")
