from argparse import ArgumentParser
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from jobs.exceptions import Refusal
from jobs.management.arguments import instant, positive
from jobs.management.base import PlainCommand
from jobs.schedules import cron_instants
from jobs.schedules.instants import zone_named


class Command(PlainCommand):
    help = "Print the next times at which a cron expression fires."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("expression", metavar="EXPRESSION", help='In quotes: "0 9 * * mon"')
        parser.add_argument("--dialect", help="unix, spring or quartz, where they disagree")
        parser.add_argument("--timezone", default="UTC", help="Default: %(default)s")
        parser.add_argument("--after", metavar="TIME", help="Exclusive. Default: now")
        parser.add_argument("--count", type=positive, default=5, help="Default: %(default)s")

    def handle(
        self,
        *,
        expression: str,
        dialect: str | None,
        timezone: str,
        after: str | None,
        count: int,
        **_: Any,
    ) -> None:
        try:
            zone = zone_named(timezone)
            start = datetime.now(UTC) if after is None else instant("--after", after, timezone)
            instants = cron_instants(expression, dialect, timezone, start)
        except ValueError as error:
            raise Refusal(str(error)) from None
        for found in islice(instants, count):
            print(found.astimezone(zone).isoformat())
