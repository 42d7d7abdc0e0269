from typing import Any

from django.core.management import BaseCommand, CommandParser

from cluster.monitoring.nodes import NodeRow, node_rows
from jobs.management.arguments import add_json
from jobs.management.terminal import print_json, print_table

HEADINGS = ("NODE", "STATE", "LEADER", "RUNNING", "HEARTBEAT (UTC)", "ROLE", "HOST", "LABELS")


class Command(BaseCommand):
    help = "List the nodes, their health, and which one leads."

    def add_arguments(self, parser: CommandParser) -> None:
        add_json(parser)

    def handle(self, *, json: bool, **_: Any) -> None:
        if json:
            print_json(node_rows())
        else:
            print_table(HEADINGS, map(_cells, node_rows()), "No nodes. Start one: `tickwell node`.")


def _cells(node: NodeRow) -> tuple[object, ...]:
    return (
        node["name"],
        f"{node['state']}, but {node['trouble']}" if node["trouble"] else node["state"],
        "leader" if node["leader"] else None,
        node["running"],
        node["last_heartbeat"],
        f"{node['role']} (backup)" if node["backup"] else node["role"],
        node["host"],
        ", ".join(node["labels"]),
    )
