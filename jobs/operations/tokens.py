"""Make and revoke API tokens. Only an admin of every group may.

A token belongs to the user who made it, or whose token did, and never outranks that user: when the
user loses a role or is shut out, it is revoked, or else passes to whoever chooses to keep it.
"""

import secrets
from collections.abc import Collection, Sequence
from typing import Annotated, Literal

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q, QuerySet
from pydantic import AwareDatetime, Field

from jobs.engine.sql import database_now
from jobs.exceptions import Forbidden, Invalid, Problem
from jobs.models import Role, Token
from jobs.models.access import IS_USABLE, PLANNER
from jobs.operations.access import EVERY_GROUP, Actor, audit
from jobs.operations.reschedule import editing
from jobs.specs.names import Name
from jobs.specs.strict import Strict

PREFIX = "tw_"  # Lets a secret scanner recognise a leaked token.

RoleName = Literal["viewer", "operator", "editor", "admin"]
TokenRole = Literal["viewer", "planner", "operator", "editor", "admin"]
Groups = Annotated[
    list[Name], Field(max_length=1000, description="The job groups that it covers. Empty: all.")
]


class TokenSpec(Strict):
    name: Name = Field(description="What the audit trail calls it.")
    role: TokenRole = Field(description="A planner is a viewer who may also make dry runs.")
    groups: Groups = []
    expires_at: AwareDatetime | None = Field(None, description="Default: never.")


def require_admin_still(actor: Actor) -> None:
    """For use under the edit lock, as the actor's user may have been shut out while it waited."""
    actor.require(Role.ADMIN)
    if actor.user_id and not _rights_of(User.objects.filter(pk=actor.user_id).first()).may(
        Role.ADMIN
    ):
        raise Forbidden("your user is no longer an admin")


def _rights_of(user: User | None) -> Actor:
    return Actor.of(user, "") if user and user.is_active else Actor("", "", ())


@editing()
def create_token(actor: Actor, spec: TokenSpec) -> tuple[Token, str]:
    """Returns the stored row and the token's text. Only a hash of the text is kept."""
    require_admin_still(actor)
    now = database_now()
    if spec.expires_at and not (now < spec.expires_at and spec.expires_at.year < 9000):
        raise Invalid([Problem(("expires_at",), "must be in the future, before the year 9000")])
    text = PREFIX + secrets.token_hex(24)
    token = Token.objects.create(
        name=spec.name,
        digest=Token.digest_of(text),
        ending=text[-4:],
        role=Role.VIEWER if spec.role == PLANNER else Role[spec.role.upper()],
        plans=spec.role == PLANNER,
        groups=sorted(set(spec.groups)),
        created_by=actor.name,
        user_id=actor.user_id,
        expires_at=spec.expires_at,
    )
    audit([actor.did("created", token, after=spec.written())])
    return token, text


@transaction.atomic
def revoke_tokens(actor: Actor, tokens: Sequence[Token]) -> None:
    actor.require(Role.ADMIN)
    _revoke(actor, tokens)


def _revoke(actor: Actor, tokens: Sequence[Token]) -> None:
    live = Token.objects.filter(pk__in=[token.pk for token in tokens], revoked_at=None)
    audit(actor.did("revoked", token) for token in live.select_for_update())
    live.update(revoked_at=database_now())


def tokens_of(user: User) -> QuerySet[Token]:
    """The usable ones that belong to the user, and those of no user that lead back to its name.

    The second kind may be the user's, from before that was recorded, and is only ever listed.
    """
    unowned, makers = Token.objects.filter(user=None), {user.username}
    while more := {f"token {t.name}" for t in unowned.filter(created_by__in=makers)} - makers:
        makers |= more
    theirs = Q(user=user) | Q(user=None, created_by__in=makers)
    return Token.objects.filter(IS_USABLE, theirs).order_by("pk")


def _covers(rights: Actor, token: Token) -> bool:
    """A planner's dry runs are an admin's."""
    role = Role.ADMIN if token.plans else Role(token.role)
    return all(rights.may(role, group) for group in token.groups or [EVERY_GROUP])


def end_tokens_beyond_rights(actor: Actor, user: User, keep: Collection[int] = ()) -> None:
    """After a change to the user, and under its lock. Those in `keep` pass to the actor's user."""
    rights, listed = _rights_of(user), list(tokens_of(user))
    ending = [token for token in listed if token.user_id and not _covers(rights, token)]
    # A mistyped id would revoke the token that was meant. With none to end, this is a repeat.
    if ending and (unknown := set(keep) - {token.pk for token in listed}):
        raise Invalid(
            [Problem(("keep_tokens",), f"{user} has no usable token with the id {min(unknown)}")]
        )
    _revoke(actor, [token for token in ending if token.pk not in keep])
    kept = [token for token in ending if token.pk in keep]
    heir = User.objects.exclude(pk=user.pk).filter(pk=actor.user_id or 0).first()
    Token.objects.filter(pk__in=[token.pk for token in kept]).update(user=heir)
    before, after = {"user": user.username}, {"user": heir and heir.username}
    audit(actor.did("kept", token, before=before, after=after) for token in kept)
