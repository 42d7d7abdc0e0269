"""Runs what needs Django: its own kind of command, and the API in this process."""

import gc
import os
import sys
import warnings
from argparse import ArgumentParser
from importlib import import_module

import django
from django.core.management import BaseCommand, get_commands, load_command_class
from django.db import InterfaceError, OperationalError

from jobs.exceptions import Refusal, suggestion
from jobs.management.api import Transport
from scheduler_site.management.catalogue import PRODUCT_APPS, product_commands

# Django's commands that use no database, or that help to look into one that is refused.
UNCHECKED_COMMANDS = {
    "check",
    "dbshell",
    "diffsettings",
    "findstatic",
    "makemigrations",
    "shell",
    "showmigrations",
}
# These import no model at their top, so that `--help` need not wait for Django to be set up.
QUICK_HELP = {"backup", "convert", "db", "node", "restore", "schema", "up", "web"}
REPLY_SECONDS = 600  # Enough for any statement of the largest `apply`, or to wait behind one.


def run(name: str, arguments: list[str]) -> None:
    if name in QUICK_HELP and {"-h", "--help"} & {*arguments}:
        command = _trimmed(import_module(product_commands()[name].module).Command())
        _parser(command, name).parse_known_args(arguments)
    _set_up("scheduler_site.settings")
    from scheduler_site.management import preflight

    command = _load(name)
    parser = _parser(command, name)
    parsed, unknown = parser.parse_known_args(arguments)
    if "--remote" in unknown:
        raise Refusal(f"`tickwell {name}` does not work through the API, so it has no --remote.")
    options = vars(parser.parse_args(arguments) if unknown else parsed)
    if getattr(command, "waits_for_database", False):
        preflight.check_when_reachable()
    elif getattr(command, "needs_database", name not in UNCHECKED_COMMANDS):
        _check_database()
    command.execute(*options.pop("args", ()), **options)


def local_transport() -> Transport:
    from pydantic import BaseModel

    # django-ninja makes several models for each endpoint, and a command calls one or two of them.
    BaseModel.model_config["defer_build"] = True
    _set_up("scheduler_site.management.settings")
    _check_database(keep_connection=True)
    _import_ninja()
    from scheduler_site.management.local import Local

    return Local()


def describe_outage(error: Exception) -> str | None:
    """None if the error is of another kind."""
    if not isinstance(error, OperationalError | InterfaceError):
        return None
    from scheduler_site.management import preflight

    return preflight.describe_outage(error)


def _set_up(settings: str) -> None:
    """Keeps later garbage collections off what has been loaded.

    Those objects are never freed. Left unscanned, they load sooner, and forks share their memory.
    """
    os.environ["DJANGO_SETTINGS_MODULE"] = settings
    warnings.filterwarnings("ignore", "Got an error checking a consistent migration history")
    django.setup()
    gc.freeze()
    gc.enable()


def _import_ninja() -> None:
    """It takes `setting_changed` from django.test, which is slow to load and only passes it on."""
    name = "django.test.signals"
    if name not in sys.modules:
        sys.modules[name] = import_module("django.core.signals")
        try:
            import_module("ninja")
        finally:
            del sys.modules[name]


def _check_database(keep_connection: bool = False) -> None:
    from cluster.database.deadlines import limit_waits
    from scheduler_site.management import preflight

    preflight.check(keep_connection=keep_connection)
    limit_waits(REPLY_SECONDS)


def _load(name: str) -> BaseCommand:
    owners = get_commands()
    if name not in owners:
        raise Refusal(
            f"Unknown command {name!r}{suggestion(name, owners) or '.'} See tickwell --help."
        )
    command = load_command_class(owners[name], name)
    return _trimmed(command) if owners[name] in PRODUCT_APPS else command


def _trimmed(command: BaseCommand) -> BaseCommand:
    command.requires_system_checks = []  # They import every page, and the tests run them.
    command.suppressed_base_arguments = {
        "--force-color",
        "--no-color",
        "--pythonpath",
        "--settings",
        "--verbosity",
        "--version",
    }
    return command


def _parser(command: BaseCommand, name: str) -> ArgumentParser:
    parser = command.create_parser("tickwell", name)
    parser.called_from_command_line = True
    return parser
