import os
from wsgiref.types import WSGIEnvironment

from django.core.signals import request_started
from django.core.wsgi import get_wsgi_application
from django.dispatch import receiver

from cluster.database.deadlines import limit_waits
from scheduler_site.web.limits import with_known_length

# Longer than any page needs, and shorter than the minute that proxies usually wait. The
# server's own limits for a request's statements and locks follow from it.
TIMEOUT_SECONDS = 20
# A page gives up on its refresh after 8 s, and would then blame the web server.
REFRESH_SECONDS = 5

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "scheduler_site.settings")
application = with_known_length(get_wsgi_application())


@receiver(request_started)
def give_up_on_a_silent_database(environ: WSGIEnvironment, **_: object) -> None:
    limit_waits(REFRESH_SECONDS if "HTTP_HX_REQUEST" in environ else TIMEOUT_SECONDS)
