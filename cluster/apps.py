from collections.abc import Iterable
from itertools import chain

from django.apps import AppConfig


class ClusterConfig(AppConfig):
    name = "cluster"

    def ready(self) -> None:
        """Tells `jobs`, which may not import this app, which nodes and labels there are."""
        from cluster.models import Node
        from jobs.queries.names import KINDS, Kind

        def nodes(_: object) -> Iterable[str]:
            return Node.objects.values_list("name", flat=True).distinct()

        def labels(_: object) -> Iterable[str]:
            return chain(*Node.objects.current().values_list("labels", flat=True))

        KINDS["nodes"] = Kind(nodes, "there is no node {}", "; leave it out to mean any node")
        KINDS["labels"] = Kind(labels, "no node has the label {}")
