from typing import Any

from django.core.management import BaseCommand, CommandParser
from pydantic import ValidationError

from jobs.engine.sql import database_now
from jobs.exceptions import Invalid, NotFound, Refusal
from jobs.management.terminal import remark, warn
from jobs.models import Role, Token
from jobs.operations.access import Actor
from jobs.operations.tokens import TokenSpec, create_token, revoke_tokens
from jobs.queries.names import Names
from jobs.schedules import parse_duration
from jobs.schedules.words import counted


class Command(BaseCommand):
    help = "Print a new API token. It is shown only this once."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", metavar="NAME", help="What the audit trail calls it")
        mode = parser.add_mutually_exclusive_group(required=True)
        mode.add_argument("--role", choices=[role.name.lower() for role in Role])
        mode.add_argument("--revoke", action="store_true", help="End every token of this name")
        parser.add_argument(
            "--group", action="append", default=[], help="Limit it to this group. May be repeated"
        )
        parser.add_argument("--expires", metavar="T", help="Such as 12h or 90d. Default: never")

    def handle(self, *, name: str, role: str, revoke: bool, **options: Any) -> None:
        actor = Actor.at_command_line()
        if revoke:
            if not (tokens := list(Token.objects.filter(name=name, revoked_at=None))):
                raise NotFound(f"there is no token {name!r} to revoke")
            revoke_tokens(actor, tokens)
            remark(f"Revoked {counted(len(tokens), 'token')}.")
            return
        asked = {"name": name, "role": role, "groups": options["group"]}
        try:
            if options["expires"]:
                asked["expires_at"] = database_now() + parse_duration(options["expires"])
            spec = TokenSpec.model_validate(asked)
        except ValidationError as error:
            raise Invalid.of(error) from None
        except ValueError as error:
            raise Refusal(f"--expires: {error}") from None
        warn(Names(actor).warnings(spec.written()))
        print(create_token(actor, spec)[1])
