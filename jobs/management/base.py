"""The commands that load no Django, so that they start quickly and need no database's password."""

from argparse import SUPPRESS, ArgumentParser
from pkgutil import resolve_name
from typing import Any

from jobs.exceptions import Refusal
from jobs.management.api import Api


class Failure(Refusal):
    """Ends a command with an exit code of its own."""

    def __init__(self, message: str, returncode: int) -> None:
        super().__init__(message)
        self.returncode = returncode


class PlainCommand:
    """One that needs neither a database nor a server.

    It has as much of Django's `BaseCommand` as `call_command` uses, without importing that.
    """

    help = ""
    stealth_options: tuple[str, ...] = ()
    base_stealth_options = ("stdout", "stderr")

    def add_arguments(self, parser: ArgumentParser) -> None:
        pass

    def handle(self, *_: Any, **options: Any) -> None:
        raise NotImplementedError

    def with_arguments(self, parser: ArgumentParser) -> ArgumentParser:
        self.add_arguments(parser)
        parser.add_argument("--traceback", action="store_true", help="Show where an error arose")
        # Every command of Django's takes these, so scripts may give them.
        parser.add_argument("--no-color", "--force-color", action="store_true", help=SUPPRESS)
        parser.add_argument("-v", "--verbosity", "--settings", "--pythonpath", help=SUPPRESS)
        return parser

    def create_parser(self, program: str, name: str) -> ArgumentParser:
        """For `call_command`, whose parser raises an error where argparse's would exit."""
        from django.core.management import CommandParser

        return self.with_arguments(CommandParser(prog=f"{program} {name}", description=self.help))

    def execute(self, **options: Any) -> None:
        self.handle(**options)


class ApiCommand(PlainCommand):
    """One that works through the REST API: a server's, or the same views in this process."""

    api: Api

    def with_arguments(self, parser: ArgumentParser) -> ArgumentParser:
        super().with_arguments(parser).add_argument(
            "--remote", action="store_true", help="Use TICKWELL_URL, even if there is a database"
        )
        return parser

    def uses_api(self, options: dict[str, Any]) -> bool:
        """Whether it does with these options. If not, no database or server is looked for."""
        return True

    def execute(self, api: Api | None = None, **options: Any) -> None:
        if api:
            self.api = api
        elif self.uses_api(options):  # From `call_command`, so Django is loaded.
            from django.conf import settings

            self.api = Api(resolve_name(settings.COMMAND_TRANSPORT)())
        self.handle(**options)
