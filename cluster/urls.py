from django.urls import path

from cluster.monitoring.metrics import metrics
from cluster.pages import attention, cluster, dead_letters, overview

urlpatterns = [
    path("", overview.overview, name="overview"),
    path("attention/acknowledge/", attention.acknowledge, name="acknowledge"),
    path("attention/unacknowledge/", attention.unacknowledge, name="unacknowledge"),
    path("metrics", metrics, name="metrics"),
    path("cluster/", cluster.cluster, name="cluster"),
    path("cluster/events/", cluster.event_log, name="events"),
    path("cluster/dead-letters/", dead_letters.dead_letters, name="dead-letters"),
    path("cluster/drain/", cluster.drain, {"draining": True}, name="drain"),
    path("cluster/undrain/", cluster.drain, {"draining": False}, name="undrain"),
    path("cluster/dismiss/", cluster.dismiss, name="dismiss-node"),
]
