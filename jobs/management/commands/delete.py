from typing import Any

from django.core.management import BaseCommand, CommandParser

from jobs.management.arguments import JOB_HELP
from jobs.management.terminal import printable
from jobs.operations.access import Actor
from jobs.operations.saving import delete_jobs
from jobs.queries.jobs import find_job


class Command(BaseCommand):
    help = "Delete a job. Its history is kept, and a run under way is left to finish."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("job", metavar="JOB", help=JOB_HELP)

    def handle(self, *, job: str, **_: Any) -> None:
        actor = Actor.at_command_line()
        found = find_job(actor, job)
        delete_jobs(actor, [found])
        print(printable(f"Deleted {found}."))
