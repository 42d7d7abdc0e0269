"""The page for an unhandled error: 503 if the database can't be reached, and otherwise 500."""

import sys

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string


def server_error(request: HttpRequest) -> HttpResponse:
    """Rendered without the request, whose user and messages would need the database."""
    status = 503 if isinstance(sys.exception(), OperationalError | InterfaceError) else 500
    return HttpResponse(render_to_string(f"{status}.html"), status=status)
