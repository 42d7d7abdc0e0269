"""Make and revoke API tokens. Only an admin of every group may, so none outranks its maker."""

import secrets
from collections.abc import Sequence
from typing import Annotated, Literal

from django.db import transaction
from pydantic import AwareDatetime, Field

from jobs.engine.sql import database_now
from jobs.exceptions import Invalid, Problem
from jobs.models import Role, Token
from jobs.operations.access import Actor, audit
from jobs.specs.names import Name
from jobs.specs.strict import Strict

PREFIX = "tw_"  # Lets a secret scanner recognise a leaked token.

RoleName = Literal["viewer", "operator", "editor", "admin"]
Groups = Annotated[
    list[Name], Field(max_length=1000, description="The job groups that it covers. Empty: all.")
]


class TokenSpec(Strict):
    name: Name = Field(description="What the audit trail calls it.")
    role: RoleName
    groups: Groups = []
    expires_at: AwareDatetime | None = Field(None, description="Default: never.")


@transaction.atomic
def create_token(actor: Actor, spec: TokenSpec) -> tuple[Token, str]:
    """Returns the stored row and the token's text. Only a hash of the text is kept."""
    actor.require(Role.ADMIN)
    now = database_now()
    if spec.expires_at and not (now < spec.expires_at and spec.expires_at.year < 9000):
        raise Invalid([Problem(("expires_at",), "must be in the future, before the year 9000")])
    text = PREFIX + secrets.token_hex(24)
    token = Token.objects.create(
        name=spec.name,
        digest=Token.digest_of(text),
        ending=text[-4:],
        role=Role[spec.role.upper()],
        groups=sorted(set(spec.groups)),
        created_by=actor.name,
        expires_at=spec.expires_at,
    )
    audit([actor.did("created", token, after=spec.written())])
    return token, text


@transaction.atomic
def revoke_tokens(actor: Actor, tokens: Sequence[Token]) -> None:
    actor.require(Role.ADMIN)
    live = Token.objects.filter(pk__in=[token.pk for token in tokens], revoked_at=None)
    audit(actor.did("revoked", token) for token in live.select_for_update())
    live.update(revoked_at=database_now())
