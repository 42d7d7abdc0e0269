from django.apps import apps
from django.urls import include, path

from cluster.monitoring import probes
from scheduler_site.web import hooks

handler500 = "scheduler_site.web.errors.server_error"

urlpatterns = [
    path("healthz", probes.healthz, name="healthz"),
    path("readyz", probes.readyz, name="readyz"),
    path("accounts/", include("scheduler_site.accounts.urls")),
    path("api/v1/", include("scheduler_site.web.api")),
    path("hooks/<group>/<name>", hooks.receive, name="webhook"),
    path("", include("cluster.urls")),
    path("", include("jobs.urls")),
]
if apps.is_installed("django.contrib.admin"):  # Not in a command, which only makes links.
    urlpatterns.append(path("admin/", include("scheduler_site.web.admin_urls")))
