from argparse import ArgumentParser
from typing import Any

from jobs.management.arguments import JOB_HELP, add_json, add_last, add_limit, add_search, known_job
from jobs.management.base import ApiCommand
from jobs.management.terminal import moment, print_json, print_table

AUDIT_HEADINGS = ("AT (UTC)", "BY", "THROUGH", "DID", "SUBJECT", "JOB")
COLUMNS = ("actor", "interface", "verb", "subject", "job")


class Command(ApiCommand):
    help = "List who changed or ran what, newest first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--job", help=f"{JOB_HELP}. It may have been deleted")
        parser.add_argument("--by", default="", help="A user's name, or 'token NAME'")
        add_search(parser, "who did what, to what")
        add_last(parser)
        add_limit(parser)
        add_json(parser)

    def handle(self, *, job: str | None, by: str, search: str, limit: int, **given: Any) -> None:
        filters = {"job": known_job(self.api, job), "actor": by, "q": search, "last": given["last"]}
        rows = list(self.api.items("audit", most=limit, **filters))
        if given["json"]:
            print_json(rows)
        else:
            cells = ([moment(row["at"]), *(row[column] for column in COLUMNS)] for row in rows)
            print_table(AUDIT_HEADINGS, cells, "No entries.")
