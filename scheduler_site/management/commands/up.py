import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandParser, call_command
from django.db import connection

from cluster.node.children import Child, Supervisor, stop_signals
from cluster.node.process_tree import adopt_orphans, die_with_parent, kill_descendants
from jobs.exceptions import Refusal
from scheduler_site.configuration import environment
from scheduler_site.web.listening import add_address_arguments, listen, local_url

logger = logging.getLogger("scheduler_site.up")

MOST_NODES = 16  # The private database has connections for this many.


class Command(BaseCommand):
    help = "Run everything on this machine: database, pages and nodes. Ctrl-C stops it all."
    needs_database = False  # It may have to start one first.

    def add_arguments(self, parser: CommandParser) -> None:
        add_address_arguments(parser)
        parser.add_argument("--nodes", type=int, default=2, help="Default: %(default)s")
        parser.add_argument("--demo", action="store_true", help="Add a few harmless jobs, once")

    def handle(self, *, host: str, port: int, nodes: int, demo: bool, **_: Any) -> None:
        from scheduler_site.accounts.first_user import create_first_user

        if not 0 <= nodes <= MOST_NODES:
            raise Refusal(f"--nodes must be from 0 to {MOST_NODES}. Add more with `tickwell node`.")
        for number in stop_signals():  # Until the supervisor takes them over.
            signal.signal(number, signal.default_int_handler)
        adopt_orphans()

        with suppress(KeyboardInterrupt), ExitStack() as cleanup:
            cleanup.callback(kill_descendants)
            listener = cleanup.enter_context(listen(host, port))
            url, fd = local_url(listener), listener.fileno()
            databases = [] if environment.database_url() else [_start_private_database(cleanup)]
            _migrate()
            if demo:
                from jobs.management.demo import add_once

                add_once(url)
            # The socket is open already, so a browser that comes early waits for its page.
            print(f"Tickwell is at {url}", create_first_user(), sep="\n", flush=True)
            connection.close()

            web = _child("web", ["web", "--fd", str(fd)], pass_fds=[fd])
            names = [f"node-{number}" for number in range(1, nodes + 1)]
            node_children = [_child(name, ["node", "--name", name]) for name in names]
            supervisor = Supervisor([*databases, *node_children, web])
            supervisor.run_until_told_to_stop()
            logger.info("Stopping once the running jobs end. Ctrl-C again stops them too.")
            supervisor.stop(node_children)
            supervisor.stop([web])  # After the nodes, whose jobs may be calling it.


def _start_private_database(cleanup: ExitStack) -> Child:
    from cluster.database.private import PrivateDatabase
    from cluster.database.url import database_settings

    database = cleanup.enter_context(PrivateDatabase(settings.TICKWELL_HOME))
    # On a first start, neither of these existed when the settings were read.
    connection.settings_dict.update(database_settings(database.url))
    settings.SECRET_KEY = environment.secret_key() or environment.generate_secret_key()
    return Child("The database", database.start, database.process, launched_at=time.monotonic())


def _migrate() -> None:
    from scheduler_site.management import preflight

    preflight.require_key()
    if preflight.missing_migrations():
        logger.info("Setting up the tables.")
        call_command("migrate", verbosity=0)
    preflight.require_cluster_key()


def _child(name: str, arguments: list[str], pass_fds: Sequence[int] = ()) -> Child:
    parent = os.getpid()
    variables = {**os.environ, "TZ": settings.INHERITED_TZ}
    return Child(
        name,
        lambda: subprocess.Popen(
            [sys.executable, sys.argv[0], *arguments],
            stdin=subprocess.DEVNULL,
            env={variable: value for variable, value in variables.items() if value is not None},
            pass_fds=pass_fds,
            start_new_session=True,  # Ctrl-C reaches only `up`, which knows the order.
            # No graceful stop if `up` is killed: the database that it needs is going too.
            preexec_fn=lambda: die_with_parent(signal.SIGKILL, parent),  # noqa: PLW1509
        ),
    )
