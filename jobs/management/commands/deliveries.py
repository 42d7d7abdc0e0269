from typing import Any

from django.core.management import BaseCommand, CommandParser

from jobs.management.arguments import JOB_HELP, add_json, add_limit
from jobs.management.terminal import print_json, print_table
from jobs.operations.access import Actor
from jobs.queries.deliveries import delivery_rows
from jobs.queries.jobs import find_job

DELIVERY_HEADINGS = ("AT (UTC)", "OUTCOME", "CALLS", "FROM", "ID", "RUN", "REASON")
COLUMNS = ("at", "outcome", "count", "sender", "key", "run", "reason")


class Command(BaseCommand):
    help = "List the latest calls of a job's webhook, newest first."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("job", metavar="JOB", help=JOB_HELP)
        add_limit(parser)
        add_json(parser)

    def handle(self, *, job: str, limit: int, json: bool, **_: Any) -> None:
        found = find_job(Actor.at_command_line(), job, include_deleted=True)
        rows = delivery_rows(found.deliveries.all()[:limit])
        if json:
            print_json(rows)
        else:
            cells = ([row[column] or None for column in COLUMNS] for row in rows)
            print_table(DELIVERY_HEADINGS, cells, "No deliveries.")
