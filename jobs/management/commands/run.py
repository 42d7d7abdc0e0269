from argparse import ArgumentParser, ArgumentTypeError
from typing import Any
from uuid import uuid4

from jobs.management.arguments import JOB_HELP, add_wait, job_path
from jobs.management.base import ApiCommand
from jobs.management.tail import announce_and_follow


def _param(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} has no =; write NAME=VALUE")
    return name, value


class Command(ApiCommand):
    help = "Run a job now, even if it is paused. Prints the run's id."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("job", metavar="JOB", help=JOB_HELP)
        add_wait(parser)
        parser.add_argument(
            "--param",
            action="append",
            default=[],
            type=_param,
            metavar="NAME=VALUE",
            help="Goes on top of the job's params. May be repeated",
        )

    def handle(self, *, job: str, wait: bool, param: list[tuple[str, str]], **_: Any) -> None:
        once = {"Idempotency-Key": uuid4().hex}  # So it can be sent again, if the reply is lost.
        run = self.api.post(*job_path(job), "run", body={"params": dict(param)}, headers=once)
        announce_and_follow(self.api, run["id"], run["job"], wait)
