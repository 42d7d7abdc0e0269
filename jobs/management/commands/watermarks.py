from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from jobs.actions.placeholders import as_text
from jobs.management.arguments import JOB_HELP, add_json
from jobs.management.terminal import print_json, print_table
from jobs.operations.access import Actor
from jobs.operations.watermarks import reset_watermarks
from jobs.queries.jobs import find_job
from jobs.queries.workflows import watermark_rows

HEADINGS = ("NAME", "AS OF (UTC)", "FROM", "VALUE")


class Command(BaseCommand):
    help = "Show or reset a job's last.NAME and run.last_success."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("job", metavar="JOB", help=JOB_HELP)
        parser.add_argument("--reset", nargs="?", const="", metavar="NAME", help="Default: all")
        parser.add_argument("--to", metavar="VALUE", help="With --reset. Default: the param")
        add_json(parser)

    def handle(self, *, job: str, reset: str | None, to: str | None, json: bool, **_: Any) -> None:
        actor = Actor.at_command_line()
        found = find_job(actor, job)
        if reset is not None:
            reset_watermarks(actor, found, reset, to)
        elif to is not None:
            raise CommandError("--to needs --reset")
        rows = watermark_rows(actor, found)
        if json:
            print_json(rows)
            return
        cells = (
            (
                r["name"],
                r["as_of"],
                r["origin"] or None,
                None if r["value"] is None else as_text(r["value"]),
            )
            for r in rows
        )
        print_table(HEADINGS, cells, f"{found} refers to no last.NAME or run.last_success.")
