import sys
from getpass import getpass
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandParser
from django.db import transaction

from jobs.exceptions import NotFound, Refusal
from jobs.models import Secret
from jobs.operations.access import Actor
from jobs.operations.secrets import LONGEST_SECRET, delete_secrets, reseal_secrets, set_secret
from scheduler_site.management import preflight
from scheduler_site.models import KeyFingerprint


class Command(BaseCommand):
    help = "Set, list or delete secrets, or rotate the key that encrypts them."

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        verbs.add_parser("set", help="Read the value from standard input").add_argument("name")
        verbs.add_parser("list", help="The names; a value is never shown")
        verbs.add_parser("delete", help="Refused while anything uses it").add_argument("name")
        verbs.add_parser("rotate", help="From TICKWELL_OLD_SECRET_KEY to TICKWELL_SECRET_KEY")

    def handle(self, *, verb: str, name: str = "", **_: Any) -> None:
        actor = Actor.at_command_line()
        if verb == "set":
            set_secret(actor, name, _read_value())
            print(f"Set the secret {name}.")
        elif verb == "list":
            sys.stdout.writelines(f"{secret}\n" for secret in Secret.listed())
        elif verb == "delete":
            if not (secret := Secret.objects.filter(name=name).first()):
                raise NotFound(f"there is no secret {name!r}")
            delete_secrets(actor, [secret])
            print(f"Deleted the secret {name}.")
        else:
            _rotate(actor)


def _read_value() -> str:
    """Without the line break that `echo` and editors put at the end."""
    typed = getpass("Value: ") if sys.stdin.isatty() else sys.stdin.read(LONGEST_SECRET + 3)
    return typed.removesuffix("\n").removesuffix("\r")


@transaction.atomic
def _rotate(actor: Actor) -> None:
    if not settings.SECRET_KEY_FALLBACKS:
        raise Refusal(
            "Set TICKWELL_SECRET_KEY to the new key and TICKWELL_OLD_SECRET_KEY to the old."
        )
    count = reseal_secrets(actor)
    KeyFingerprint.objects.update(digest=preflight.key_fingerprint())
    print(f"The new key is the cluster's, with {count} secrets. Remove TICKWELL_OLD_SECRET_KEY.")
