import socket
from argparse import ArgumentParser
from typing import Any

from cluster.node import lock_file
from jobs.exceptions import NotFound, Refusal
from jobs.management.api import segment
from jobs.management.base import ApiCommand
from jobs.management.terminal import printable
from scheduler_site.configuration import environment


class Command(ApiCommand):
    help = "Exit with 0 only if a node is alive and making progress."

    def add_arguments(self, parser: ArgumentParser) -> None:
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

    def uses_api(self, options: dict[str, Any]) -> bool:
        return not options["local"]

    def handle(self, *, node: str | None, local: bool, **_: Any) -> None:
        if local:
            print(_on_this_machine(node))
        else:
            name = segment("node", node or socket.gethostname())
            print(printable(self.api.get("nodes", name, "health")["sentence"]))


def _on_this_machine(node: str | None) -> str:
    home = environment.home()
    if not (running := [start for start in lock_file.starts(home, node) if start.is_running]):
        called = f" called {node!r}" if node else ""
        raise NotFound(f"no node{called} is running in {home}")
    if any(start.overdue_seconds > 0 for start in running):
        raise Refusal(f"{node or 'a node'} is not responsive: its supervisor hangs or has gone")
    if len(running) > 1:
        return f"{len(running)} nodes are responsive"
    return f"{node or 'the node'} is responsive"
