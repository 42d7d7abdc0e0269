from argparse import ArgumentParser
from typing import Any

from jobs.management.arguments import JOB_HELP, job_key, job_path
from jobs.management.base import ApiCommand
from jobs.management.terminal import printable


class Command(ApiCommand):
    help = "Delete a job. Its history is kept, and a run under way is left to finish."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("job", metavar="JOB", help=JOB_HELP)

    def handle(self, *, job: str, **_: Any) -> None:
        self.api.call("DELETE", *job_path(job))
        print(printable(f"Deleted {job_key(job)}."))
