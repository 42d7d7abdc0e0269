"""Signing in through OpenID Connect. Authlib checks the state, the nonce and the ID token."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from itertools import count
from typing import Any

from django.conf import settings
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from jobs.actions import trust
from jobs.operations.access import Actor
from jobs.operations.reschedule import editing
from jobs.operations.tokens import end_tokens_beyond_rights
from scheduler_site.accounts.claims import (
    Claims,
    combined,
    grants_from,
    has_groups,
    verified_email,
    why_no_role,
)
from scheduler_site.accounts.provider import Provider
from scheduler_site.accounts.users import audit_user, described, set_grants
from scheduler_site.models import Identity

logger = logging.getLogger(__name__)

SESSION_LENGTH = timedelta(hours=12)  # A change at the provider is seen only at the next sign-in.
TIMEOUT_SECONDS = 10


def _provider() -> Provider:
    if not isinstance(settings.OIDC_PROVIDER, Provider):
        raise Http404
    return settings.OIDC_PROVIDER


@cache
def _client(provider: Provider) -> Any:
    from authlib.integrations.django_client import OAuth

    return OAuth().register(
        "provider",
        client_id=provider.client_id,
        client_secret=provider.client_secret,
        server_metadata_url=f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "scope": provider.scopes,
            "code_challenge_method": "S256",
            "default_timeout": TIMEOUT_SECONDS,
        },
    )


@contextmanager
def _asking_the_provider() -> Iterator[None]:
    from authlib.common.errors import AuthlibBaseError

    try:
        trust.share_with_libraries()
        yield
    except (AuthlibBaseError, OSError, ValueError) as error:
        logger.warning("Single sign-on failed: %r", error)
        cause = "the provider could not be reached" if isinstance(error, OSError) else None
        raise PermissionDenied(
            f"{cause or 'the sign-in was refused or has expired'}: the server's log has the cause"
        ) from None


@login_not_required
@never_cache
@require_GET
def start(request: HttpRequest) -> HttpResponse:
    client, wanted = _client(_provider()), request.GET.get("next")
    request.session["next"] = wanted if url_has_allowed_host_and_scheme(wanted, None) else "/"
    back = request.build_absolute_uri(reverse("single-sign-on-callback"))
    with _asking_the_provider():
        response: HttpResponse = client.authorize_redirect(request, back)
    return response


@login_not_required
@never_cache
@require_GET
def finish(request: HttpRequest) -> HttpResponse:
    provider = _provider()
    with _asking_the_provider():
        claims = _claims(provider, request)
    if not (user := _user_for(provider, claims)):
        told, logged = why_no_role(provider, claims)
        logger.warning("Single sign-on refused %r: %s", _wanted_name(claims), logged)
        raise PermissionDenied(f"{told}: an admin can see what it sent in the server's log")
    if not user.is_active:
        raise PermissionDenied("your user has been deactivated")
    wanted = request.session.pop("next", "/")
    login(request, user)
    request.session.set_expiry(SESSION_LENGTH)
    return HttpResponseRedirect(wanted)


def _claims(provider: Provider, request: HttpRequest) -> Claims:
    """Those of the ID token and, if it lacks what the roles depend on, of the UserInfo reply."""
    client = _client(provider)
    token = client.authorize_access_token(request)
    if "id_token" not in token:
        raise ValueError("the provider sent no ID token")
    claims: Claims = token["userinfo"]
    if has_groups(provider, claims) or "userinfo_endpoint" not in client.server_metadata:
        return claims
    return combined(claims, client.userinfo(token=token))


@editing()
def _user_for(provider: Provider, claims: Claims) -> User | None:
    """Finds or creates the user, with the roles that its groups give now. None if no role."""
    grants = grants_from(provider, claims)
    subject = str(claims["sub"])
    user = User.objects.filter(identity__issuer=provider.issuer, identity__subject=subject).first()
    before = described(user) if user else None
    if not user:
        if not grants:
            return None
        user = User.objects.create_user(_free_name(claims))
        Identity.objects.create(user=user, issuer=provider.issuer, subject=subject)
    set_grants(user, grants)
    actor = Actor(user.username, "single sign-on", ())
    audit_user(actor, user, before)
    end_tokens_beyond_rights(actor, user)
    return user if grants else None


def _wanted_name(claims: Claims) -> str:
    return str(claims.get("preferred_username") or verified_email(claims) or claims["sub"])


def _free_name(claims: Claims) -> str:
    """An unused username. People can pick theirs at the provider, so a match proves nothing."""
    stem = re.sub(r"[^\w.@+-]", "_", User.normalize_username(_wanted_name(claims)))[:140]
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if not User.objects.filter(username__iexact=name).exists())
