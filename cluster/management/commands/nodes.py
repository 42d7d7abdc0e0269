from argparse import ArgumentParser
from typing import Any

from jobs.management.arguments import add_json
from jobs.management.base import ApiCommand
from jobs.management.terminal import moment, print_json, print_table

HEADINGS = ("NODE", "STATE", "LEADER", "RUNNING", "HEARTBEAT (UTC)", "ROLE", "HOST", "LABELS")


class Command(ApiCommand):
    help = "List the nodes, their health, and which one leads."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_json(parser)

    def handle(self, *, json: bool, **_: Any) -> None:
        rows = self.api.get("nodes")["items"]
        if json:
            print_json(rows)
        else:
            print_table(HEADINGS, map(_cells, rows), "No nodes. Start one: `tickwell node`.")


def _cells(node: dict[str, Any]) -> tuple[object, ...]:
    return (
        node["name"],
        f"{node['state']}, but {node['trouble']}" if node["trouble"] else node["state"],
        "leader" if node["leader"] else None,
        node["running"],
        moment(node["last_heartbeat"]),
        f"{node['role']} (backup)" if node["backup"] else node["role"],
        node["host"],
        ", ".join(node["labels"]),
    )
