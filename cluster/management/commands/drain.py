import time
from typing import Any

from django.core.management import BaseCommand, CommandParser

from cluster.models import IS_ALIVE, Node
from cluster.operations import set_draining
from jobs.exceptions import Refusal
from jobs.management.tail import COMMAND_POLL_SECONDS
from jobs.management.terminal import printable, remark
from jobs.models import Run
from jobs.models.run import IS_RUNNING
from jobs.operations.access import Actor
from jobs.schedules.words import counted


class Command(BaseCommand):
    help = "Let a node finish its runs and take no more."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("node", metavar="NODE", help="Its name")
        parser.add_argument("--wait", action="store_true", help="Until it has no running runs")

    def handle(self, *, node: str, wait: bool, **_: Any) -> None:
        owners = [found.pk for found in set_draining(Actor.at_command_line(), node, True)]
        print(printable(f"{node} takes no more runs."), flush=True)
        if wait:
            _wait_until_idle(node, owners)
            print(printable(f"{node} is idle."))


def _wait_until_idle(name: str, owners: list[int]) -> None:
    told = 0
    while True:
        time.sleep(
            COMMAND_POLL_SECONDS
        )  # First too, for a claim that was under way as it was drained.
        if not (running := Run.objects.filter(IS_RUNNING, owner__in=owners).count()):
            return
        if not Node.objects.filter(IS_ALIVE, pk__in=owners).exists():
            raise Refusal(f"{name} died with {counted(running, 'run')} under way")
        if running != told:
            remark(f"Waiting for {counted(told := running, 'run')} to end.")
