"""A form that is sent twice acts once, and both get the same reply.

A form needs no field for this. Django masks the CSRF token anew for each page that it renders, so
two POSTs with the same session, address and fields are one press on one page.

The view runs in a transaction, under a lock on the press. If it acted, its reply is stored in that
transaction, so there is never an action without its record. A repeat waits for the lock and finds
the reply. That may hold a new token or session, so it is encrypted with a key that comes from the
request and is kept nowhere.
"""

import json
from base64 import urlsafe_b64encode
from collections.abc import Callable
from datetime import timedelta
from hashlib import file_digest

from cryptography.fernet import Fernet
from django.conf import settings
from django.db import connection, transaction
from django.db.models.functions import Now
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.urls import Resolver404, resolve
from django.utils.crypto import salted_hmac

from jobs.models import AuditEntry
from scheduler_site.models import Reply

Handler = Callable[[HttpRequest], HttpResponse]

# After this a repeat is only told that it is one, so that a reload never shows a token again.
REPLAYED_FOR = timedelta(minutes=1)
REMEMBERED_FOR = timedelta(seconds=settings.SESSION_COOKIE_AGE)  # A press names its session.


def act_once(handle: Handler) -> Handler:
    """Middleware. It goes outside those for sessions and messages, to keep their cookies."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if not _is_press(request):
            return handle(request)
        press = Press(request)
        Reply.objects.filter(at__lt=Now() - REMEMBERED_FOR).delete()
        with transaction.atomic():
            press.lock()
            if earlier := press.earlier_reply():
                return earlier
            newest_entry = AuditEntry.objects.values_list("pk", flat=True).first() or 0
            response = handle(request)
            if response.status_code >= 500:
                transaction.set_rollback(True)
            elif _has_acted(request, response, newest_entry):
                press.keep(response)
        return response

    return middleware


def _is_press(request: HttpRequest) -> bool:
    """HTMX posts only for previews. The API and signing in have their own rules.

    A sign-in must not be in a transaction, where the throttle could not count it.
    """
    if request.method != "POST" or "HX-Request" in request.headers:
        return False
    try:
        needs_sign_in = getattr(resolve(request.path_info).func, "login_required", True)
    except Resolver404:
        return False
    has_session = settings.SESSION_COOKIE_NAME in request.COOKIES
    return needs_sign_in and has_session and "csrfmiddlewaretoken" in request.POST


def _has_acted(request: HttpRequest, response: HttpResponse, newest_entry: int) -> bool:
    """A view that acts redirects, or at least leaves an audit entry."""
    if response.status_code >= 400 or not request.user.is_authenticated:
        return False
    entries = AuditEntry.objects.filter(pk__gt=newest_entry, actor=request.user.get_username())
    return "Location" in response or entries.exists()


class Press:
    def __init__(self, request: HttpRequest) -> None:
        self.path = request.get_full_path()
        session = request.COOKIES[settings.SESSION_COOKIE_NAME]
        sent = json.dumps([session, self.path, [*request.POST.lists()], _digests_of_files(request)])
        key = salted_hmac("tickwell.repeats", sent, algorithm="sha512").digest()
        self.id, self.cipher = key[:32].hex(), Fernet(urlsafe_b64encode(key[32:]))

    def lock(self) -> None:
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [int(self.id[:15], 16)])

    def keep(self, response: HttpResponse) -> None:
        cookies = [cookie.OutputString() for cookie in response.cookies.values()]
        reply = [response.status_code, dict(response.headers), cookies, response.text]
        Reply.objects.create(id=self.id, sealed=self.cipher.encrypt(json.dumps(reply).encode()))

    def earlier_reply(self) -> HttpResponse | None:
        if not (kept := Reply.objects.filter(id=self.id).annotate(now=Now()).first()):
            return None
        status, headers, cookies, text = json.loads(self.cipher.decrypt(bytes(kept.sealed)))
        if kept.now - kept.at > REPLAYED_FOR:
            outcome = headers.get("Location", self.path)
            return HttpResponse(render_to_string("repeated.html", {"outcome": outcome}))
        response = HttpResponse(text, status=status, headers=headers)
        for cookie in cookies:
            response.cookies.load(cookie)
        return response


def _digests_of_files(request: HttpRequest) -> list[str]:
    digests = []
    for _, files in request.FILES.lists():
        for file in files:
            digests.append(file_digest(file, "sha256").hexdigest())
            file.seek(0)
    return digests
