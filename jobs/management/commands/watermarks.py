from argparse import ArgumentParser
from typing import Any

from jobs.actions.placeholders import as_text
from jobs.exceptions import Refusal
from jobs.management.arguments import JOB_HELP, add_json, job_key, job_path
from jobs.management.base import ApiCommand
from jobs.management.terminal import moment, print_json, print_table

HEADINGS = ("NAME", "AS OF (UTC)", "FROM", "VALUE")


class Command(ApiCommand):
    help = "Show or reset a job's last.NAME and run.last_success."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("job", metavar="JOB", help=JOB_HELP)
        parser.add_argument("--reset", nargs="?", const="", metavar="NAME", help="Default: all")
        parser.add_argument("--to", metavar="VALUE", help="With --reset. Default: the param")
        add_json(parser)

    def handle(self, *, job: str, reset: str | None, to: str | None, json: bool, **_: Any) -> None:
        path = (*job_path(job), "watermarks")
        if reset is not None:
            rows = self.api.post(*path, "reset", body={"name": reset, "value": to})
        elif to is not None:
            raise Refusal("--to needs --reset")
        else:
            rows = self.api.get(*path)
        if json:
            print_json(rows)
        else:
            none = f"{job_key(job)} refers to no last.NAME or run.last_success."
            print_table(HEADINGS, map(_cells, rows), none)


def _cells(row: dict[str, Any]) -> tuple[object, ...]:
    value = None if row["value"] is None else as_text(row["value"])
    return row["name"], moment(row["as_of"]), row["origin"] or None, value
