"""The reply to an unhandled error, which names the database's fault if it shows one."""

import sys

from django.http import HttpRequest, HttpResponse
from django.utils.text import capfirst

from cluster.database.faults import fault_behind
from cluster.database.statements import OUTAGES
from jobs.api.errors import JSON_PATHS
from jobs.engine.encoding import Unstorable
from jobs.pages import errors

FAULT_HEADER = "Tickwell-Fault"  # For a page that refreshes itself, and discards the body.


def server_error(request: HttpRequest) -> HttpResponse:
    error = sys.exception()
    if isinstance(error, Unstorable):  # From a view that expects no refusal, such as signing in.
        return HttpResponse(str(error), "text/plain", 400)
    if not (isinstance(error, OUTAGES) and (fault := fault_behind(error))):
        return errors.server_error(request)
    if request.path.startswith(JSON_PATHS):
        return HttpResponse(fault, "text/plain", 503)
    response = errors.server_error(request, fault)
    response[FAULT_HEADER] = f"{capfirst(fault)}."
    return response
