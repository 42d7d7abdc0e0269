from django.contrib import admin
from django.urls import include, path
from django_q.models import Failure, Schedule, Success

from cluster.monitoring import probes
from scheduler_site.accounts.pages import change_password
from scheduler_site.web import hooks

admin.autodiscover()
# django-q2's pages would offer schedules that never fire, from tables that don't exist.
admin.site.unregister([Failure, Schedule, Success])
admin.site.site_header = admin.site.site_title = "Tickwell admin"

handler500 = "scheduler_site.web.errors.server_error"

urlpatterns = [
    path("healthz", probes.healthz, name="healthz"),
    path("readyz", probes.readyz, name="readyz"),
    path("accounts/", include("scheduler_site.accounts.urls")),
    path("api/v1/", include("scheduler_site.web.api")),
    path("hooks/<group>/<name>", hooks.receive, name="webhook"),
    path("admin/password_change/", change_password),  # Django's own would write no audit entry.
    path("admin/", admin.site.urls),
    path("", include("cluster.urls")),
    path("", include("jobs.urls")),
]
