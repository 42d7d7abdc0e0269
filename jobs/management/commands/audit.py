from typing import Any

from django.core.management import BaseCommand, CommandParser

from jobs.management.arguments import JOB_HELP, add_json, add_last, add_limit, add_search
from jobs.management.terminal import print_json, print_table
from jobs.operations.access import Actor
from jobs.queries.audit import about, audit_rows, entries_for
from jobs.queries.jobs import find_job

AUDIT_HEADINGS = ("AT (UTC)", "BY", "THROUGH", "DID", "SUBJECT", "JOB")
COLUMNS = ("at", "actor", "interface", "verb", "subject", "job")


class Command(BaseCommand):
    help = "List who changed or ran what, newest first."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--job", help=f"{JOB_HELP}. It may have been deleted")
        parser.add_argument("--by", default="", help="A user's name, or 'token NAME'")
        add_search(parser, "who did what, to what")
        add_last(parser)
        add_limit(parser)
        add_json(parser)

    def handle(self, *, job: str | None, by: str, search: str, limit: int, **given: Any) -> None:
        actor = Actor.at_command_line()
        key = "" if job is None else str(find_job(actor, job, include_deleted=True))
        entries = entries_for(actor, key, by, given["last"]).filter(about(search))
        rows = audit_rows(actor, list(entries[:limit]))
        if given["json"]:
            print_json(rows)
        else:
            cells = ([row.get(column) for column in COLUMNS] for row in rows)
            print_table(AUDIT_HEADINGS, cells, "No entries.")
