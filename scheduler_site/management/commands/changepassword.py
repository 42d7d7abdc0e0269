from getpass import getpass
from typing import Any

from django.contrib.auth.models import User
from django.core.management import BaseCommand, CommandParser

from jobs.exceptions import NotFound, Refusal
from jobs.operations.access import Actor
from scheduler_site.accounts.users import set_password


class Command(BaseCommand):
    help = "Reset a user's password, which signs the user out everywhere."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", metavar="NAME")

    def handle(self, *, name: str, **_: Any) -> None:
        if not (user := User.objects.filter(username=name).first()):
            raise NotFound(f"there is no user {name!r}")
        try:
            password, again = getpass("Password: "), getpass("Password (again): ")
        except EOFError:
            raise Refusal("the password must be typed twice") from None
        if password != again:
            raise Refusal("the two passwords differ")
        set_password(Actor.at_command_line(), user, password)
        print(f"Changed the password of {user}.")
