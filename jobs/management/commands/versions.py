from argparse import ArgumentParser
from typing import Any

from jobs.exceptions import Refusal
from jobs.management.arguments import JOB_HELP, add_limit, job_path, positive
from jobs.management.base import ApiCommand
from jobs.management.terminal import moment, print_json, print_table, printable, remark

HEADINGS = ("VERSION", "SAVED (UTC)", "BY", "THROUGH", "WHAT")


class Command(ApiCommand):
    help = "List a job's versions, newest first, or compare two."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("job", metavar="JOB", help=JOB_HELP)
        parser.add_argument(
            "--diff", type=positive, metavar="N", help="Show what version N changed"
        )
        parser.add_argument(
            "--against", type=positive, metavar="M", help="Default: the version before N"
        )
        add_limit(parser)
        parser.add_argument("--json", action="store_true", help="Print JSON, for scripts")

    def handle(
        self, *, job: str, diff: int | None, against: int | None, limit: int, json: bool, **_: Any
    ) -> None:
        path = (*job_path(job), "versions")
        if diff:
            _print_comparison(self.api.get(*path, diff, against=against), json)
        elif against:
            raise Refusal("--against needs --diff")
        elif json:
            print_json(list(self.api.items(*path, most=limit)))
        else:
            print_table(HEADINGS, map(_cells, self.api.items(*path, most=limit)), "No versions.")


def _print_comparison(version: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(version)
    elif version["difference"]:
        print(printable("\n".join(version["difference"])))
    else:
        remark("They are the same, or only a hidden value differs.")


def _cells(row: dict[str, Any]) -> tuple[object, ...]:
    author = (row["actor"] or None, row["interface"] or None)
    return row["version"], moment(row["at"]), *author, row["summary"]
