from typing import Any

from django.core.management import BaseCommand, CommandParser

from jobs.exceptions import Invalid, Refusal
from jobs.management.arguments import JOB_HELP, instant
from jobs.management.terminal import printable
from jobs.operations.access import Actor
from jobs.operations.running import backfill
from jobs.queries.jobs import find_job
from jobs.schedules import ClockTrigger
from jobs.schedules.words import counted


class Command(BaseCommand):
    help = "Run a job's slots in a past range, oldest first, one after another."

    def add_arguments(self, parser: CommandParser) -> None:
        when = "Inclusive. With no offset, it is in the zone of the job's triggers"
        parser.add_argument("job", metavar="JOB", help=JOB_HELP)
        parser.add_argument("--from", dest="start", metavar="TIME", required=True, help=when)
        parser.add_argument("--to", dest="end", metavar="TIME", required=True, help=when)
        parser.add_argument("--again", action="store_true", help="Also the slots that succeeded")

    def handle(self, *, job: str, start: str, end: str, again: bool, **_: Any) -> None:
        actor = Actor.at_command_line()
        found = find_job(actor, job)
        zones = {t.timezone for t in found.spec.triggers if isinstance(t, ClockTrigger)}
        if not zones:
            raise Refusal(f"{found} has no cron, every or at trigger, so it has no slots")
        ranges = {(instant("--from", start, zone), instant("--to", end, zone)) for zone in zones}
        if len(ranges) > 1:
            raise Refusal(f"{found} has triggers in several zones: give each time an offset, or Z")
        [(first, last)] = ranges
        try:
            added = backfill(actor, found, first, last, again)
        except Invalid as invalid:
            raise Refusal(f"--from: {invalid.problems[0].message}") from None
        print(printable(f"Queued {counted(added, 'run')} of {found}, from {first} to {last}."))
