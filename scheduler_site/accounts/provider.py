"""The OpenID Connect provider, as the environment describes it. The settings import this."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from jobs import secret_settings

ROLES = ("viewer", "operator", "editor", "admin")


@dataclass(frozen=True)
class Provider:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    scopes: str
    groups_claim: str
    roles: tuple[tuple[str, str, str], ...]  # The provider's group, a role and a job group.


def configured_provider() -> Provider | None:
    if not (issuer := os.environ.get("TICKWELL_OIDC_ISSUER")):
        return None
    parts = urlsplit(issuer)
    is_local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
    if parts.scheme != "https" and not is_local:
        raise ImproperlyConfigured("TICKWELL_OIDC_ISSUER must start with https://.")
    return Provider(
        issuer,
        _required("TICKWELL_OIDC_CLIENT_ID"),
        _required("TICKWELL_OIDC_CLIENT_SECRET", secret_settings.read),
        f"openid {os.environ.get('TICKWELL_OIDC_SCOPES') or 'profile email'}",
        os.environ.get("TICKWELL_OIDC_GROUPS_CLAIM") or "groups",
        tuple(_rule(rule) for rule in _required("TICKWELL_OIDC_ROLES").split(";") if rule.strip()),
    )


def _required(variable: str, read: Callable[[str], str | None] = os.environ.get) -> str:
    if not (value := read(variable)):
        raise ImproperlyConfigured(f"With TICKWELL_OIDC_ISSUER, {variable} must be set too.")
    return value


def _rule(text: str) -> tuple[str, str, str]:
    """Split at the last =, because a directory's group is called `cn=ops,dc=example`."""
    theirs, _, ours = map(str.strip, text.rpartition("="))
    role, limited, group = map(str.strip, ours.partition(":"))
    if not theirs or role not in ROLES or (limited and not group):
        raise ImproperlyConfigured(
            f"TICKWELL_OIDC_ROLES: {text.strip()!r} is not GROUP=ROLE or GROUP=ROLE:JOB_GROUP. "
            f"The roles are {', '.join(ROLES)}."
        )
    return theirs, role, group
