"""The `tickwell` command. It loads Django only if it has to, and tells a failure in a sentence."""

import gc
import os
import signal
import sys
from argparse import ArgumentParser
from importlib import import_module

from jobs.exceptions import Refusal
from jobs.management.api import Api, Transport
from jobs.management.base import ApiCommand, PlainCommand
from jobs.management.terminal import remark
from scheduler_site.management.catalogue import product_commands

# django-q2's, which only point to `node`, and two of Django's, to which we only add an audit entry.
UNLISTED = {"qcluster", "qinfo", "qmemory", "qmonitor", "changepassword", "createsuperuser"}
OBJECTS_BETWEEN_COLLECTIONS = 100_000  # More than a short command makes.


def main() -> None:
    gc.disable()  # Until the code is loaded, none of which is garbage.
    try:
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
        remark(_explain(error))
        sys.exit(getattr(error, "returncode", 1) if _is_expected(error) else 1)


def _dispatch(arguments: list[str]) -> None:
    match arguments:
        case [] | ["help" | "--help" | "-h" | "--remote"]:
            print(_overview())
        case ["version" | "--version"]:
            from importlib.metadata import version

            print(f"tickwell {version('tickwell')}")
        case ["help", name, *_]:
            _run(name, ["--help"])
        case ["--remote", name, *rest]:
            _run(name, ["--remote", *rest])
        case [name, *rest]:
            _run(name, rest)


def _run(name: str, arguments: list[str]) -> None:
    if not (command := _plain_command(name)):
        from scheduler_site.management import with_django

        with_django.run(name, arguments)
        return
    parser = ArgumentParser(prog=f"tickwell {name}", description=command.help)
    options = vars(command.with_arguments(parser).parse_args(arguments))
    if isinstance(command, ApiCommand) and command.uses_api(options):
        options["api"] = Api(_transport(options["remote"]))
    gc.freeze()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()
    command.execute(**options)
    gc.freeze()  # Or the exit would search all that is loaded for garbage.


def _plain_command(name: str) -> PlainCommand | None:
    listed = product_commands().get(name)
    command = listed and not listed.needs_django and import_module(listed.module).Command()
    return command if isinstance(command, PlainCommand) else None


def _transport(insists_on_remote: bool) -> Transport:
    from scheduler_site.configuration import environment

    url = os.environ.get("TICKWELL_URL", "")
    if insists_on_remote or (url and not environment.has_database()):
        from jobs.management.remote import Remote

        return Remote(url, environment.token(), environment.remote_timeout())
    if url and sys.stderr.isatty():
        remark("Using this machine's database. For TICKWELL_URL, add --remote.")
    from scheduler_site.management import with_django

    return with_django.local_transport()


def _overview() -> str:
    commands = product_commands()
    return "\n".join(
        [
            "usage: tickwell COMMAND [--help]",
            "",
            "A highly available job scheduler. To try it: tickwell up --demo",
            "",
            *(f"  {name:<11} {commands[name].summary}" for name in sorted({*commands} - UNLISTED)),
            "",
            "With TICKWELL_URL and TICKWELL_TOKEN, most of these work through the API.",
            "Django's commands work too, such as createsuperuser, changepassword and shell.",
        ]
    )


def _is_expected(error: Exception) -> bool:
    if isinstance(error, Refusal | OSError):
        return True
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import CommandError

    return isinstance(error, CommandError | ImproperlyConfigured)


def _explain(error: Exception) -> str:
    if _is_expected(error):
        return str(error)
    from scheduler_site.management.with_django import describe_outage

    unexpected = f"Unexpected {type(error).__name__}: {error}\nAdd --traceback to see where."
    return describe_outage(error) or unexpected
