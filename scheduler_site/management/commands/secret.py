import sys
from argparse import SUPPRESS, ArgumentParser
from getpass import getpass
from typing import Any

from jobs.exceptions import Refusal
from jobs.management.api import Api, segment
from jobs.management.base import ApiCommand
from jobs.specs.values import LONGEST_SECRET, NAME_RULE, is_variable_name


class Command(ApiCommand):
    help = "Set, list or delete secrets, or rotate the key that encrypts them."

    def add_arguments(self, parser: ArgumentParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        verbs.add_parser("set", help="Read the value from standard input").add_argument("name")
        verbs.add_parser("list", help="The names; a value is never shown")
        verbs.add_parser("delete", help="Refused while anything uses it").add_argument("name")
        verbs.add_parser("rotate", help="From TICKWELL_OLD_SECRET_KEY to TICKWELL_SECRET_KEY")
        for verb in verbs.choices.values():  # So that it may also come after the verb.
            verb.add_argument("--remote", action="store_true", default=SUPPRESS, help=SUPPRESS)

    def handle(self, *, verb: str, name: str = "", **_: Any) -> None:
        if verb == "set":
            if not is_variable_name(name):
                raise Refusal(f"name: {NAME_RULE}")
            self.api.call("PUT", "secrets", name, body={"value": _read_value()})
            print(f"Set the secret {name}.")
        elif verb == "list":
            sys.stdout.writelines(f"{secret['name']}\n" for secret in self.api.items("secrets"))
        elif verb == "delete":
            self.api.call("DELETE", "secrets", segment("secret", name))
            print(f"Deleted the secret {name}.")
        else:
            _rotate(self.api)


def _rotate(api: Api) -> None:
    if api.transport.is_remote:
        raise Refusal("`secret rotate` needs both keys and the database, so it can't be remote.")
    from scheduler_site.management.rotation import rotate_key

    count = rotate_key()
    print(f"The new key is the cluster's, with {count} secrets. Remove TICKWELL_OLD_SECRET_KEY.")


def _read_value() -> str:
    """Without the line break that `echo` and editors put at the end."""
    typed = getpass("Value: ") if sys.stdin.isatty() else sys.stdin.read(LONGEST_SECRET + 3)
    return typed.removesuffix("\n").removesuffix("\r")
