from typing import Any

from django.core.management import BaseCommand

from jobs.exceptions import Refusal


class Command(BaseCommand):
    """Stands in for django-q2's own commands: its bare cluster would have no heartbeat."""

    needs_database = False

    def handle(self, *args: Any, **options: Any) -> None:
        raise Refusal(
            "Tickwell runs django-q2 itself. Start a node with `tickwell node`, "
            "and see how the nodes are doing with `tickwell nodes`."
        )
