import socket
from typing import Any

from django.core.management import BaseCommand, CommandParser

from cluster.models import Node
from cluster.monitoring.capacity import disk_fault
from jobs.exceptions import NotFound, Refusal


class Command(BaseCommand):
    help = "Exit with 0 only if a node is alive and making progress."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "node",
            metavar="NODE",
            nargs="?",
            default=socket.gethostname(),
            help="Default: the host's name",
        )

    def handle(self, *, node: str, **_: Any) -> None:
        if fault := disk_fault():
            raise Refusal(fault)
        if not (found := Node.objects.current().with_status().filter(name=node).last()):
            raise NotFound(f"no node is called {node!r}")
        if found.state in ("dead", "stopped"):
            raise Refusal(f"{node} is {found.state}")
        if found.fault:
            raise Refusal(f"{node} is not working: {found.fault}")
        print(f"{node} is {found.state} and working")
