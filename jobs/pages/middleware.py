"""Middleware for the Content-Security-Policy, NUL in an address, and the viewer's time zone."""

from collections.abc import Callable
from contextlib import suppress
from urllib.parse import unquote

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from jobs.schedules.instants import zone_named

Handler = Callable[[HttpRequest], HttpResponse]

ZONE_COOKIE = "tickwell_zone"  # static/tickwell/preferences.js sets it.
POLICY = (
    "default-src 'self'; object-src 'none'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'"
)


def content_security_policy(handle: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = handle(request)
        response.headers.setdefault("Content-Security-Policy", POLICY)
        return response

    return middleware


def refuse_nul(handle: Handler) -> Handler:
    """PostgreSQL's text can't hold a NUL, so a query made from such an address would fail."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if "%00" in request.get_full_path():
            return render(request, "400.html", status=400)
        return handle(request)

    return middleware


def viewers_zone(handle: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        zone = None
        with suppress(ValueError):
            zone = zone_named(unquote(request.COOKIES.get(ZONE_COOKIE, "UTC")))
        with timezone.override(zone):
            return handle(request)

    return middleware
