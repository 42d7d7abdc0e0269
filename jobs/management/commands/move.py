from argparse import ArgumentParser
from datetime import datetime
from typing import Any

from jobs.exceptions import Invalid, NotFound, Refusal
from jobs.management.arguments import instant
from jobs.management.base import ApiCommand
from jobs.management.terminal import printable
from jobs.specs.names import DEFAULT_GROUP


class Command(ApiCommand):
    help = "Give a task that has not started another time."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("key", metavar="KEY", help="The task's key, as `tasks` shows it")
        parser.add_argument("--group", default=DEFAULT_GROUP, help="Default: %(default)s")
        parser.add_argument("--to", metavar="TIME", required=True, help="With no offset, in UTC")
        parser.add_argument("--expires-at", metavar="TIME", help="Or never. Default: as it is")

    def handle(self, *, key: str, group: str, to: str, expires_at: str | None, **_: Any) -> None:
        if not (key and group):  # To the API, no group means the default one.
            raise NotFound(f"the group {group} has no task with the key {key!r}")
        times: dict[str, str | None] = {"at": instant("--to", to, "UTC").isoformat()}
        if expires_at == "never":
            times["expires_at"] = None
        elif expires_at:
            times["expires_at"] = instant("--expires-at", expires_at, "UTC").isoformat()
        try:
            task = self.api.call("PATCH", "tasks", key, group=group, body=times)
        except Invalid as invalid:
            raise Refusal(f"--to: {invalid.problems[0].message}") from None
        at = datetime.fromisoformat(task["at"])
        print(printable(f"Moved {group}/{key} to {at.isoformat()}."))
