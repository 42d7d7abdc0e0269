from argparse import ArgumentParser
from typing import Any

from jobs.management.arguments import JOB_HELP, add_json, add_limit, job_path
from jobs.management.base import ApiCommand
from jobs.management.terminal import moment, print_json, print_table

DELIVERY_HEADINGS = ("AT (UTC)", "OUTCOME", "CALLS", "FROM", "ID", "RUN", "REASON")
COLUMNS = ("outcome", "count", "sender", "key", "run", "reason")


class Command(ApiCommand):
    help = "List the latest calls of a job's webhook, newest first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("job", metavar="JOB", help=JOB_HELP)
        add_limit(parser)
        add_json(parser)

    def handle(self, *, job: str, limit: int, json: bool, **_: Any) -> None:
        rows = list(self.api.items(*job_path(job), "deliveries", most=limit))
        if json:
            print_json(rows)
        else:
            cells = ([moment(row["at"]), *(row[each] or None for each in COLUMNS)] for row in rows)
            print_table(DELIVERY_HEADINGS, cells, "No deliveries.")
