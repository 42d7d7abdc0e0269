from django.urls import path

from cluster.metrics import metrics
from cluster.pages import cluster, overview

urlpatterns = [
    path("", overview.overview, name="overview"),
    path("metrics", metrics, name="metrics"),
    path("cluster/", cluster.cluster, name="cluster"),
    path("cluster/events/", cluster.event_log, name="events"),
    path("cluster/drain/", cluster.drain, {"draining": True}, name="drain"),
    path("cluster/undrain/", cluster.drain, {"draining": False}, name="undrain"),
]
