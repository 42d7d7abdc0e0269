"""Django's admin, under /admin/."""

from django.contrib import admin
from django.urls import path
from django_q.models import Failure, Schedule, Success

from scheduler_site.accounts.pages import change_password

admin.autodiscover()
# django-q2's pages would offer schedules that never fire, from tables that don't exist.
admin.site.unregister([Failure, Schedule, Success])
admin.site.site_header = admin.site.site_title = "Tickwell admin"

urlpatterns = [
    path("password_change/", change_password),  # Django's own would write no audit entry.
    path("", admin.site.urls),
]
