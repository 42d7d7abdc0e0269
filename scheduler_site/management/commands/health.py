import socket
from argparse import ArgumentParser
from typing import Any

from cluster.node import lock_file
from jobs.exceptions import NotFound, Refusal
from jobs.management.base import PlainCommand
from scheduler_site.configuration import environment


class Command(PlainCommand):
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

    def handle(self, *_: Any, node: str | None, local: bool, **__: Any) -> None:
        print(_on_this_machine(node) if local else _in_the_cluster(node or socket.gethostname()))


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


def _in_the_cluster(node: str) -> str:
    from scheduler_site.management import with_django

    with_django.connect()
    from cluster.monitoring.nodes import confirm_working

    return confirm_working(node)
