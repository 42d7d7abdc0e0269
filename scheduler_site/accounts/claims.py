"""What the provider says of a person: the roles that it gives, or why it gives none."""

from collections.abc import Mapping
from typing import Any

from jobs.models import Role
from scheduler_site.accounts.provider import Provider

Claims = Mapping[str, Any]

EMAIL = "email"
MOST_LOGGED = 50


def verified_email(claims: Claims) -> str | None:
    """Many providers let a person type any address. Some write the flag as text."""
    is_verified = str(claims.get("email_verified")).lower() == "true"
    return str(claims[EMAIL]) if is_verified and claims.get(EMAIL) else None


def _groups(provider: Provider, claims: Claims) -> list[str]:
    name = provider.groups_claim
    sent = verified_email(claims) if name == EMAIL else claims.get(name)
    listed = sent if isinstance(sent, list) else [sent]
    return [str(group) for group in listed if isinstance(group, str | int)]


def has_groups(provider: Provider, claims: Claims) -> bool:
    return bool(_groups(provider, claims))


def combined(token: Claims, userinfo: Claims) -> Claims:
    """An address and its flag come from one of the two, or one address could vouch for another."""
    address = ("email", "email_verified")
    source = token if verified_email(token) or not userinfo.get(EMAIL) else userinfo
    both = {key: value for key, value in {**userinfo, **token}.items() if key not in address}
    return both | {key: source[key] for key in address if key in source}


def grants_from(provider: Provider, claims: Claims) -> list[tuple[Role, str]]:
    fold = str.lower if provider.groups_claim == EMAIL else str
    groups = set(map(fold, _groups(provider, claims)))
    return [
        (Role[role.upper()], ours) for name, role, ours in provider.roles if fold(name) in groups
    ]


def why_no_role(provider: Provider, claims: Claims) -> tuple[str, str]:
    """What to tell the person, and what to log for whoever can change the settings."""
    name = provider.groups_claim
    if groups := _groups(provider, claims):
        more = f" and {len(groups) - MOST_LOGGED} more" if len(groups) > MOST_LOGGED else ""
        return "none of your groups at the provider has a role here", (
            f"the claim {name!r} has {groups[:MOST_LOGGED]}{more}, and TICKWELL_OIDC_ROLES names "
            f"only {sorted({theirs for theirs, _, _ in provider.roles})}"
        )
    if name == EMAIL and claims.get(EMAIL):
        return "the provider has not verified your address", (
            f"{claims[EMAIL]!r} came with email_verified={claims.get('email_verified')!r}"
        )
    # Entra ID sends one of these in place of the groups.
    if name in (claims.get("_claim_names") or ()) or claims.get("hasgroups"):
        return "you are in more groups than the provider will send", (
            f"the provider left out the claim {name!r} as too long. Have it send only the groups "
            "that are assigned to this application, or use app roles and "
            "TICKWELL_OIDC_GROUPS_CLAIM=roles"
        )
    found = f"is {claims[name]!r:.200}" if name in claims else "is missing"
    return "the provider sent no groups for you", (
        f"the claim {name!r} {found}. These arrived: {sorted(claims)}. Have the provider send it, "
        "or change TICKWELL_OIDC_GROUPS_CLAIM or TICKWELL_OIDC_SCOPES"
    )
