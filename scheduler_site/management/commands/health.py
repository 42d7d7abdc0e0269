import socket
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandParser

from cluster.database.deadlines import limit_waits
from cluster.models import Node
from cluster.monitoring.capacity import disk_fault
from cluster.node import lock_file
from jobs.exceptions import NotFound, Refusal
from scheduler_site.management import preflight


class Command(BaseCommand):
    help = "Exit with 0 only if a node is alive and making progress."
    needs_database = False  # Not with --local.

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "node",
            metavar="NODE",
            nargs="?",
            help="Default: the host's name, or with --local every node of this home",
        )
        parser.add_argument(
            "--local",
            action="store_true",
            help="Only whether it runs on this machine and is responsive. Needs no database",
        )

    def handle(self, *, node: str | None, local: bool, **_: Any) -> None:
        print(_on_this_machine(node) if local else _in_the_cluster(node or socket.gethostname()))


def _on_this_machine(node: str | None) -> str:
    if not (running := [start for start in lock_file.starts(node) if start.is_running]):
        called = f" called {node!r}" if node else ""
        raise NotFound(f"no node{called} is running in {settings.TICKWELL_HOME}")
    if any(start.overdue_seconds > 0 for start in running):
        raise Refusal(f"{node or 'a node'} is not responsive: its supervisor hangs or has gone")
    if len(running) > 1:
        return f"{len(running)} nodes are responsive"
    return f"{node or 'the node'} is responsive"


def _in_the_cluster(node: str) -> str:
    preflight.check()
    limit_waits(preflight.CONNECT_TIMEOUT_SECONDS)
    if fault := disk_fault():
        raise Refusal(fault)
    if not (found := Node.objects.current().with_status().filter(name=node).last()):
        raise NotFound(f"no node is called {node!r}")
    if found.state in ("dead", "stopped"):
        raise Refusal(f"{node} is {found.state}")
    if found.fault:
        raise Refusal(f"{node} is not working: {found.fault}")
    return f"{node} is {found.state} and working"
