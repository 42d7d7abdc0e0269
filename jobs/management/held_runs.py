"""How `held`, `release` and `drop` choose among the runs that a restore holds."""

from argparse import ArgumentParser
from typing import Any

from jobs.management.arguments import JOB_HELP, positive

FILTERS = ("jobs", "group", "kind", "since", "until", "runs")


def add_filters(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("jobs", metavar="JOB", nargs="*", help=JOB_HELP)
    add("--group", help="Only this group")
    add("--kind", help="slot, started, retry, task, follower, webhook, backfill or manual")
    add("--since", metavar="T", help="Due at this time or later. With no offset, it is in UTC")
    add("--until", metavar="T", help="Due at this time or earlier")
    add("--run", dest="runs", metavar="RUN", type=positive, action="append", help="May be repeated")


def filters_in(options: dict[str, Any]) -> dict[str, Any]:
    """An empty text, as from an unset shell variable, is passed on to be refused."""
    return {name: options[name] for name in FILTERS if options[name] is not None}
