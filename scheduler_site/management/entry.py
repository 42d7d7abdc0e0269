"""The `tickwell` command: Django's management commands, with failures told in a sentence."""

import gc
import os
import signal
import sys
import warnings
from importlib.metadata import version

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, CommandError, get_commands, load_command_class
from django.db import InterfaceError, OperationalError

from jobs.exceptions import Refusal, suggestion

PRODUCT_APPS = {"scheduler_site", "cluster", "jobs"}
DJANGO_Q_COMMANDS = {"qcluster", "qinfo", "qmemory", "qmonitor"}
AUDITED_DJANGO_COMMANDS = {"changepassword", "createsuperuser"}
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
REPLY_SECONDS = 600  # Enough for any statement of the largest `apply`, or to wait behind one.


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "scheduler_site.settings"
    warnings.filterwarnings("ignore", "Got an error checking a consistent migration history")
    try:
        _load_django()
        _dispatch(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:  # The reader, `head` for example, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except Exception as error:
        if "--traceback" in sys.argv:
            raise
        print(_explain(error), file=sys.stderr)
        sys.exit(error.returncode if isinstance(error, CommandError) else 1)


def _load_django() -> None:
    """Load Django with no garbage collection, and keep later ones off what it has loaded.

    Those objects are never freed. Left unscanned, they load sooner, and forks share their memory.
    """
    gc.disable()
    django.setup()
    gc.freeze()
    gc.enable()


def _dispatch(arguments: list[str]) -> None:
    match arguments:
        case [] | ["help" | "--help" | "-h"]:
            print(_overview())
        case ["version" | "--version"]:
            print(f"tickwell {version('tickwell')}")
        case ["help", name, *_]:
            _run(name, ["--help"])
        case [name, *rest]:
            _run(name, rest)


def _run(name: str, arguments: list[str]) -> None:
    from cluster.database.deadlines import limit_waits
    from scheduler_site.management import preflight

    command = _load(name)
    parser = command.create_parser("tickwell", name)
    parser.called_from_command_line = True
    options = vars(parser.parse_args(arguments))
    if getattr(command, "waits_for_database", False):
        preflight.check_when_reachable()
    elif getattr(command, "needs_database", name not in UNCHECKED_COMMANDS):
        preflight.check()
        limit_waits(REPLY_SECONDS)
    command.execute(*options.pop("args", ()), **options)


def _load(name: str) -> BaseCommand:
    apps = get_commands()
    if name not in apps:
        raise Refusal(
            f"Unknown command {name!r}{suggestion(name, apps) or '.'} See tickwell --help."
        )
    command = load_command_class(apps[name], name)
    if apps[name] in PRODUCT_APPS:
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


def _overview() -> str:
    apps = get_commands()
    names = sorted(apps.keys() - DJANGO_Q_COMMANDS - AUDITED_DJANGO_COMMANDS)
    ours = {
        name: _load(name).help.partition("\n")[0] for name in names if apps[name] in PRODUCT_APPS
    }
    return "\n".join(
        [
            "usage: tickwell COMMAND [--help]",
            "",
            "A highly available job scheduler. To try it: tickwell up --demo",
            "",
            *(f"  {name:<11} {summary}" for name, summary in ours.items()),
            "",
            "Django's commands work too, such as createsuperuser, changepassword and shell.",
        ]
    )


def _explain(error: Exception) -> str:
    match error:
        case Refusal() | CommandError() | ImproperlyConfigured() | OSError():
            return str(error)
        case OperationalError() | InterfaceError():
            from scheduler_site.management.preflight import describe_outage

            return describe_outage(error)
        case _:
            return f"Unexpected {type(error).__name__}: {error}\nAdd --traceback to see where."
