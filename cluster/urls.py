from django.urls import path

from cluster.monitoring.metrics import metrics
from cluster.pages import broker, cluster, overview

urlpatterns = [
    path("", overview.overview, name="overview"),
    path("metrics", metrics, name="metrics"),
    path("cluster/", cluster.cluster, name="cluster"),
    path("cluster/events/", cluster.event_log, name="events"),
    path("cluster/dead-letters/", broker.dead_letters, name="dead-letters"),
    path("cluster/drain/", cluster.drain, {"draining": True}, name="drain"),
    path("cluster/undrain/", cluster.drain, {"draining": False}, name="undrain"),
    path("cluster/dismiss/", cluster.dismiss, name="dismiss-node"),
]
