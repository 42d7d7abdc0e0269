"""The pages for a request that failed. Each leads back to the form, which has its draft."""

import sys
from urllib.parse import urlsplit

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.cache import add_never_cache_headers
from django.utils.http import url_has_allowed_host_and_scheme

RETRY_SECONDS = 3


def server_error(request: HttpRequest, fault: str = "") -> HttpResponse:
    """503 if the database is away. Rendered without the request, whose user would need it."""
    status = 503 if fault or isinstance(sys.exception(), OperationalError | InterfaceError) else 500
    is_post = request.method == "POST"
    values = {"is_post": is_post, "sent_from": sent_from(request), "fault": fault}
    # A form is sent again only on request: by now its sender may have other plans.
    headers = {"Refresh": RETRY_SECONDS} if status == 503 and not is_post else {}
    response = HttpResponse(
        render_to_string(f"{status}.html", values), status=status, headers=headers
    )
    add_never_cache_headers(response)
    return response


def expired_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    """The CSRF check has failed, usually because of a sign-in in another tab."""
    return HttpResponse(
        render_to_string("403_csrf.html", {"sent_from": sent_from(request)}), status=403
    )


def sent_from(request: HttpRequest) -> str:
    """The address of the page that a form was on. The form's own may take only a POST."""
    origin = request.headers.get("Referer", "")
    if not url_has_allowed_host_and_scheme(origin, request.get_host()):
        return "/"
    path = urlsplit(origin)._replace(scheme="", netloc="").geturl()
    return path if url_has_allowed_host_and_scheme(path, None) else "/"
