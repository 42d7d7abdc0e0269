from argparse import ArgumentParser
from typing import Any

from jobs.management.base import ApiCommand
from jobs.schedules.words import counted


class Command(ApiCommand):
    help = "Acknowledge something that needs attention, until it ends or happens anew."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("keys", metavar="KEY", nargs="+", help="As `attention` shows it")
        parser.add_argument("--undo", action="store_true", help="Make it need attention again")

    def handle(self, *, keys: list[str], undo: bool, **_: Any) -> None:
        if undo:
            self.api.post("attention", "unacknowledge", body={"keys": keys})
            print("It needs attention again.")
        else:
            reply = self.api.post("attention", "acknowledge", body={"keys": keys})
            print(f"Acknowledged {counted(reply['acknowledged'], 'item')}.")
