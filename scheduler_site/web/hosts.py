"""Which host names the server answers to."""

from django.conf import settings
from django.http import HttpRequest, HttpResponsePermanentRedirect
from django.middleware.common import CommonMiddleware


class HostCheckMiddleware(CommonMiddleware):
    """Django checks the Host header here.

    Probes are spared, since they come to a container's own address, which nobody knows ahead. That
    is safe because their replies use no cookie and hold no address.
    """

    def process_request(self, request: HttpRequest) -> HttpResponsePermanentRedirect | None:
        is_probe = request.path_info in settings.PROBE_PATHS
        return None if is_probe else super().process_request(request)
