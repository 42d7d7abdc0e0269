from argparse import ArgumentParser
from typing import Any

from jobs.exceptions import Invalid, Refusal
from jobs.management.arguments import JOB_HELP, instant, job_key, job_path
from jobs.management.base import ApiCommand
from jobs.management.terminal import printable
from jobs.schedules.words import counted


class Command(ApiCommand):
    help = "Run a job's slots in a past range, oldest first, one after another."

    def add_arguments(self, parser: ArgumentParser) -> None:
        when = "Inclusive. With no offset, it is in the zone of the job's triggers"
        parser.add_argument("job", metavar="JOB", help=JOB_HELP)
        parser.add_argument("--from", dest="start", metavar="TIME", required=True, help=when)
        parser.add_argument("--to", dest="end", metavar="TIME", required=True, help=when)
        parser.add_argument("--again", action="store_true", help="Also the slots that succeeded")

    def handle(self, *, job: str, start: str, end: str, again: bool, **_: Any) -> None:
        key, status = job_key(job), self.api.get(*job_path(job), "status")
        if status["error"]:
            raise Refusal(status["error"])
        if not (zones := {trigger["slots_in"] for trigger in status["triggers"]} - {None}):
            raise Refusal(f"{key} has no cron, every or at trigger, so it has no slots")
        ranges = {(instant("--from", start, zone), instant("--to", end, zone)) for zone in zones}
        if len(ranges) > 1:
            raise Refusal(f"{key} has triggers in several zones: give each time an offset, or Z")
        [(first, last)] = ranges
        asked = {"start": first.isoformat(), "end": last.isoformat(), "again": again}
        try:
            added = self.api.post(*job_path(job), "backfill", body=asked)["runs"]
        except Invalid as invalid:
            raise Refusal(f"--from: {invalid.problems[0].message}") from None
        print(printable(f"Queued {counted(added, 'run')} of {key}, from {first} to {last}."))
