"""The arguments that several commands take."""

from argparse import ArgumentTypeError
from datetime import datetime

from django.core.management import CommandParser

from jobs.models import Run
from jobs.problems import NotFound, Refusal
from jobs.schedules import parse_instant

JOB_HELP = "group/name, or a name in the group default"


def positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19 and int(text)):
        raise ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def add_json(parser: CommandParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print one JSON array, for scripts")


def add_run(parser: CommandParser) -> None:
    parser.add_argument("run", metavar="RUN", type=positive, help="Its id, as `runs` shows it")


def add_wait(parser: CommandParser) -> None:
    parser.add_argument(
        "--wait", action="store_true", help="Print its output instead, and exit as it does"
    )


def run_numbered(number: int) -> Run:
    if run := Run.objects.filter(pk=number).first():
        return run
    raise NotFound(f"there is no run {number}")


def instant(option: str, text: str, zone: str) -> datetime:
    try:
        return parse_instant(text, zone)
    except ValueError as error:
        raise Refusal(f"{option}: {error}") from None
