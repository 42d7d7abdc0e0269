from collections.abc import Iterable
from itertools import chain

from django.apps import AppConfig


class ClusterConfig(AppConfig):
    name = "cluster"

    def ready(self) -> None:
        """Tells `jobs`, which may not import this app, which nodes and labels there are."""
        from cluster.models import IS_ALIVE, TAKES_RUNS, Node
        from cluster.monitoring.turnover import listed_nodes
        from jobs.engine.sql import database_now
        from jobs.models.app import app_reports_wanted
        from jobs.models.workflow import eligible_nodes_wanted
        from jobs.queries.names import KINDS, Kind

        def nodes(_: object) -> Iterable[str]:
            return listed_nodes(database_now()).order_by().values_list("name", flat=True).distinct()

        def labels(_: object) -> Iterable[str]:
            return chain(*listed_nodes(database_now()).values_list("labels", flat=True))

        def eligible(nodes: list[str], labels: list[str], app: str, **_: object) -> Iterable[str]:
            live = Node.objects.filter(TAKES_RUNS, labels__contains=labels)
            live = live.filter(apps__contains=[app]) if app else live
            names = set(live.values_list("name", flat=True))
            return sorted(names.intersection(nodes) if nodes else names)

        def app_reports(**_: object) -> Iterable[object]:
            live = Node.objects.filter(IS_ALIVE).order_by("name")
            return live.values_list("name", "apps", "app_faults")

        app_reports_wanted.connect(app_reports, weak=False)
        eligible_nodes_wanted.connect(eligible, weak=False)
        KINDS["nodes"] = Kind(nodes, "there is no node {}", "; leave it out to mean any node")
        KINDS["labels"] = Kind(labels, "no node has the label {}")
