from argparse import ArgumentParser
from datetime import UTC, datetime
from typing import Any

from jobs.exceptions import Refusal
from jobs.management.arguments import TOKEN_ROLES
from jobs.management.base import ApiCommand
from jobs.management.terminal import remark
from jobs.schedules import parse_duration
from jobs.schedules.words import counted


class Command(ApiCommand):
    help = "Print a new API token. It is shown only this once."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME", help="What the audit trail calls it")
        mode = parser.add_mutually_exclusive_group(required=True)
        mode.add_argument("--role", choices=TOKEN_ROLES)
        mode.add_argument("--revoke", action="store_true", help="End every token of this name")
        parser.add_argument(
            "--group", action="append", default=[], help="Limit it to this group. May be repeated"
        )
        parser.add_argument("--expires", metavar="T", help="Such as 12h or 90d. Default: never")

    def handle(self, *, name: str, role: str, revoke: bool, **options: Any) -> None:
        if revoke:
            revoked = self.api.call("DELETE", "tokens", name=name)["revoked"]
            remark(f"Revoked {counted(revoked, 'token')}.")
            return
        asked = {"name": name, "role": role, "groups": options["group"]}
        if options["expires"]:
            try:
                end = datetime.now(UTC) + parse_duration(options["expires"])
            except ValueError as error:
                raise Refusal(f"--expires: {error}") from None
            asked["expires_at"] = end.isoformat()
        print(self.api.post("tokens", body=asked)["token"])
