"""The settings of a command that calls the API's views. It starts sooner without two apps."""

from scheduler_site import settings as site
from scheduler_site.settings import *  # noqa: F403

INSTALLED_APPS = [
    app for app in site.INSTALLED_APPS if not app.startswith(("django_q", "django.contrib.admin"))
]
