from argparse import ArgumentParser
from typing import Any

from jobs.management.api import Unavailable
from jobs.management.arguments import JOB_HELP, job_path, positive
from jobs.management.base import ApiCommand
from jobs.management.terminal import print_json, printable, warn


class Command(ApiCommand):
    help = "Save an earlier version of a job as its new one. A deleted job comes back."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("job", metavar="JOB", help=JOB_HELP)
        parser.add_argument("--to", type=positive, metavar="N", help="Default: the version before")
        parser.add_argument(
            "--dry-run", action="store_true", help="Show the difference and change nothing"
        )
        parser.add_argument("--json", action="store_true", help="Print JSON, for scripts")

    def handle(self, *, job: str, to: int | None, dry_run: bool, json: bool, **_: Any) -> None:
        try:
            done = self.api.post(*job_path(job), "rollback", body={"to": to, "dry_run": dry_run})
        except Unavailable as error:
            if to or dry_run or not error.may_have_arrived:
                raise
            advice = (
                "A second rollback undoes the first, so see `tickwell versions` before another."
            )
            raise Unavailable(f"{error}\n{advice}", may_have_arrived=True) from None
        if json:
            print_json(done)
        else:
            print(printable("\n".join([*done["difference"], done["summary"]])))
        warn(done["warnings"])
