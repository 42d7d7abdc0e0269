from argparse import ArgumentParser
from time import sleep
from typing import Any

from jobs.exceptions import Refusal
from jobs.management.api import Api, segment
from jobs.management.base import ApiCommand
from jobs.management.terminal import printable, remark
from jobs.schedules.words import counted


class Command(ApiCommand):
    help = "Let a node finish its runs and take no more."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("node", metavar="NODE", help="Its name")
        parser.add_argument("--wait", action="store_true", help="Until it has no running runs")

    def handle(self, *, node: str, wait: bool, **_: Any) -> None:
        drained = self.api.post("nodes", segment("node", node), "drain")["items"]
        print(printable(f"{node} takes no more runs."), flush=True)
        if wait:
            _wait_until_idle(self.api, node, drained)
            print(printable(f"{node} is idle."))


def _wait_until_idle(api: Api, name: str, drained: list[dict[str, Any]]) -> None:
    """A dead node's runs are soon ended for it, so a count of 0 alone is no proof of anything."""
    starts = {each["started_at"] for each in drained}
    running, told = sum(each["running"] for each in drained), 0
    while True:
        # First too, for a claim that was under way as it was drained.
        sleep(api.transport.poll_seconds)
        named = [each for each in api.get("nodes")["items"] if each["name"] == name]
        ours = [each for each in named if each["started_at"] in starts]
        # Only a later start takes a dead one off the list.
        if running and named and all(each["state"] == "dead" for each in ours):
            raise Refusal(f"{name} died with {counted(running, 'run')} under way")
        if not (running := sum(each["running"] for each in ours)):
            return
        if running != told:
            remark(f"Waiting for {counted(told := running, 'run')} to end.")
