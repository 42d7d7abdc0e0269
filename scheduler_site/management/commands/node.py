import os
import socket
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from datetime import timedelta
from importlib.metadata import version
from typing import Any, TypeVar

from django.conf import settings
from django.core.management import BaseCommand

from cluster.node.lock_file import LockFile
from jobs.exceptions import Refusal
from jobs.specs.names import check_name

Value = TypeVar("Value")
# The model's choices, which can't be imported before Django is set up. A test keeps them equal.
NODE_ROLES = ("all", "scheduler", "worker")


def explained(parse: Callable[[str], Value]) -> Callable[[str], Value]:
    """argparse shows only the message of its own kind of error."""

    def parse_argument(text: str) -> Value:
        try:
            return parse(text)
        except ValueError as error:
            raise ArgumentTypeError(str(error)) from None

    return parse_argument


def duration(text: str) -> timedelta:
    """A bare number is in seconds."""
    from jobs.schedules import parse_duration

    return parse_duration(text + "s" * text.isdecimal())


def count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 4000:
        raise ArgumentTypeError("must be a whole number from 1 to 4000")
    return int(text)


class Command(BaseCommand):
    help = "Run one node of the cluster."
    needs_database = False  # It waits for one itself, and is responsive meanwhile.

    def add_arguments(self, parser: ArgumentParser) -> None:
        name = explained(check_name)
        add = parser.add_argument
        add("--name", type=name, default=socket.gethostname(), help="default: the host's name")
        add("--workers", type=count, default=4, help="Python functions at once (default 4)")
        add("--processes", type=count, default=64, help="shell commands at once (default 64)")
        add("--calls", type=count, default=2000, help="HTTP calls at once (default 2000)")
        add("--label", type=name, action="append", default=[], help="for jobs that ask for it")
        add("--role", choices=NODE_ROLES, default="all")
        add("--backup", action="store_true", help="lead only while no main scheduler is alive")
        add(
            "--grace",
            type=explained(duration),
            help="how long a stop may take, such as 30s (default: until the runs end)",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        from cluster.models import Node, NodeRole
        from cluster.node import open_files
        from cluster.node.supervisor import HUNG_SECONDS, NodeSupervisor
        from jobs.actions.base import Lane
        from scheduler_site.management import preflight

        role = options["role"]
        if options["backup"] and role == NodeRole.WORKER:
            raise Refusal("--backup is for a scheduler: a node with --role worker never leads.")
        capacity = {
            Lane.CALL: options["calls"],
            Lane.PROCESS: options["processes"],
            Lane.WORKER: options["workers"],
        }
        node = Node(
            name=options["name"],
            host=socket.gethostname(),
            pid=os.getpid(),
            version=version("tickwell"),
            role=role,
            backup=options["backup"],
            labels=options["label"],
            capacity={}
            if role == NodeRole.SCHEDULER
            else open_files.fit(capacity, open_files.raise_limit()),
        )
        with LockFile(settings.TICKWELL_HOME, node.name) as lock:
            node.lock = lock.identity
            preflight.check_when_reachable(lambda: lock.expect_next_sign_within(HUNG_SECONDS))
            NodeSupervisor(node, options["grace"], lock).run()
