from argparse import ArgumentTypeError
from typing import Any

from django.core.management import BaseCommand, CommandParser

from jobs.management.arguments import JOB_HELP, add_wait
from jobs.management.tail import announce_and_follow
from jobs.operations.access import Actor
from jobs.operations.running import run_now
from jobs.queries.jobs import find_job


def _param(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} has no =; write NAME=VALUE")
    return name, value


class Command(BaseCommand):
    help = "Run a job now, even if it is paused. Prints the run's id."

    def add_arguments(self, parser: CommandParser) -> None:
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
        actor = Actor.at_command_line()
        [run] = run_now(actor, [find_job(actor, job)], dict(param))
        announce_and_follow(run, wait)
