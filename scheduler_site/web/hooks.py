"""`POST /hooks/GROUP/NAME`, for which a webhook's secret is the only credential."""

import time

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST
from pydantic_core import to_json

from jobs.api.errors import JSON, error_response, refused
from jobs.exceptions import Refusal
from jobs.models import Delivery
from jobs.operations.webhooks import Answer, Flood, deliver, record_unread
from jobs.specs.webhook_request import Unverified, WebhookRequest
from scheduler_site.accounts.throttle import client_address
from scheduler_site.web.limits import why_too_large

# A job that has a webhook takes longer to refuse than one that does not exist. A stranger is
# answered no sooner than this, so that the time does not tell which it was.
REFUSAL_SECONDS = 0.02
RETRY_SECONDS = 60


@csrf_exempt
@login_not_required
@require_POST
def receive(request: HttpRequest, group: str, name: str) -> HttpResponse:
    sender = client_address(request)
    if cause := why_too_large(request):
        began = time.monotonic()
        record_unread(group, name, cause, sender)
        return _in_even_time(error_response(413, cause), began)
    call = WebhookRequest(request.headers, request.body, sender)
    began = time.monotonic()  # After the body, with which a sender could use up the time.
    try:
        return _reply(deliver(group, name, call), f"{group}/{name}")
    except Unverified:
        response = error_response(401, "there is no such webhook, or the credential is not valid")
        response["WWW-Authenticate"] = "Bearer"
        return _in_even_time(response, began)
    except Flood as flood:
        response = error_response(429, str(flood))
        response["Retry-After"] = RETRY_SECONDS
        return response
    except Refusal as refusal:
        return refused(request, refusal)


def _in_even_time(response: HttpResponse, began: float) -> HttpResponse:
    time.sleep(max(0, began + REFUSAL_SECONDS - time.monotonic()))
    return response


def _reply(answer: Answer, job: str) -> HttpResponse:
    """Only these fields of the run: the credential gives no right to read the history."""
    if not (run := answer.run):
        return HttpResponse(to_json({"detail": answer.reason}), JSON)
    is_new = answer.outcome == Delivery.Outcome.ACCEPTED
    fields = {"id": run.pk, "job": job, "state": run.state, "scheduled_for": run.scheduled_for}
    return HttpResponse(to_json(fields | {"repeated": not is_new}), JSON, 202 if is_new else 200)
