"""Slows the guessing of passwords, on every form that takes one, and locks nobody out.

Wrong passwords are counted by source: the client's address or, for a browser that has signed in
as that user before, its cookie. An attacker can use up only the tries of its own sources. A source
with no recent wrong password always has a try, and a known browser is safe even at the attacker's
address.
"""

import logging
from datetime import timedelta
from ipaddress import ip_address, ip_network
from secrets import token_hex
from typing import Any

from django.conf import settings
from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.models import User
from django.db.models import Q
from django.db.models.functions import Now
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin

from scheduler_site.models import SignInTry

logger = logging.getLogger(__name__)

MINUTE, HOUR = timedelta(minutes=1), timedelta(hours=1)
PER_MINUTE, PER_HOUR = 5, 30  # Wrong passwords for one user from one source.
PER_SOURCE = 200  # In an hour, for all users. A whole office may share an address.
PER_USER = 100  # In an hour, from all sources. Past that, each source has one try an hour.
BROWSER_COOKIE, BROWSER_COOKIE_AGE = "tickwell_browser", timedelta(days=365)


class TooManyTries(Exception):
    def __init__(self, wait: timedelta) -> None:
        self.wait = wait


class ThrottledBackend(ModelBackend):
    def authenticate(
        self,
        request: HttpRequest | None,
        username: str | None = None,
        password: str | None = None,
        **others: Any,
    ) -> User | None:
        if request is None or username is None:
            return super().authenticate(request, username, password, **others)
        SignInTry.objects.filter(at__lt=Now() - HOUR).delete()
        # Written first, so that tries which arrive together count each other.
        this = SignInTry.objects.create(username=username, source=_source(request, username))
        if wait := _wait_for(this):
            this.delete()
            raise TooManyTries(wait)
        if user := super().authenticate(request, username, password, **others):
            SignInTry.objects.filter(username=username, source=this.source).delete()
            request.META[BROWSER_COOKIE] = username
        else:
            logger.warning("A wrong password for %r from %s", username, client_address(request))
        return user


def _wait_for(this: SignInTry) -> timedelta | None:
    earlier = SignInTry.objects.exclude(pk=this.pk)
    user, source = Q(username=this.username), Q(source=this.source)
    own = earlier.filter(user, source).count()
    if own >= PER_HOUR or (own and earlier.filter(user).count() >= PER_USER):
        return HOUR
    if earlier.filter(source).count() >= PER_SOURCE:
        return HOUR
    recent = earlier.filter(user, source, at__gt=Now() - MINUTE)
    return MINUTE if recent.count() >= PER_MINUTE else None


def _source(request: HttpRequest, username: str) -> str:
    browser = request.get_signed_cookie(BROWSER_COOKIE, None, username, BROWSER_COOKIE_AGE)
    return f"browser {browser}" if browser else client_address(request)


def client_address(request: HttpRequest) -> str:
    """The client's address, or its /64 for IPv6, where one host may own that whole network.

    Of X-Forwarded-For, only the last entry comes from our proxy. A client can forge the others.
    """
    forwarded = settings.SECURE_PROXY_SSL_HEADER and request.headers.get("X-Forwarded-For", "")
    try:
        address = ip_address((forwarded or request.META["REMOTE_ADDR"]).split(",")[-1].strip())
    except ValueError:
        return "an unknown address"
    address = getattr(address, "ipv4_mapped", None) or address
    return str(address if address.version == 4 else ip_network((address, 64), strict=False))


class ThrottleMiddleware(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, TooManyTries):
            return None
        wait = "a minute" if error.wait == MINUTE else "up to an hour"
        response = render(request, "accounts/throttled.html", {"wait": wait}, status=429)
        response["Retry-After"] = int(error.wait.total_seconds())
        return response

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if username := request.META.get(BROWSER_COOKIE):
            response.set_signed_cookie(
                BROWSER_COOKIE,
                token_hex(8),
                salt=username,
                max_age=BROWSER_COOKIE_AGE,
                secure=settings.SESSION_COOKIE_SECURE,
                httponly=True,
                samesite="Lax",
            )
        return response
