from typing import Any

from django.core.management import BaseCommand, CommandParser

from jobs.exceptions import Invalid, Refusal
from jobs.management.arguments import instant
from jobs.management.terminal import printable
from jobs.operations.access import Actor
from jobs.operations.tasks import move_task
from jobs.specs.names import DEFAULT_GROUP
from jobs.specs.task import Move


class Command(BaseCommand):
    help = "Give a task that has not started another time."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("key", metavar="KEY", help="The task's key, as `tasks` shows it")
        parser.add_argument("--group", default=DEFAULT_GROUP, help="Default: %(default)s")
        parser.add_argument("--to", metavar="TIME", required=True, help="With no offset, in UTC")
        parser.add_argument("--expires-at", metavar="TIME", help="Or never. Default: as it is")

    def handle(self, *, key: str, group: str, to: str, expires_at: str | None, **_: Any) -> None:
        times: dict[str, Any] = {"at": instant("--to", to, "UTC")}
        if expires_at == "never":
            times["expires_at"] = None
        elif expires_at:
            times["expires_at"] = instant("--expires-at", expires_at, "UTC")
        try:
            task = move_task(Actor.at_command_line(), group, key, Move.parse(times))
        except Invalid as invalid:
            raise Refusal(f"--to: {invalid.problems[0].message}") from None
        print(printable(f"Moved {task} to {task.at.isoformat()}."))
