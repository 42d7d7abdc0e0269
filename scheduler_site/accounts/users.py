"""Create, change and delete users. Only an admin of every group may, and one always remains."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from pydantic import Field

from jobs.exceptions import Conflict, Invalid, Problem
from jobs.models import Grant, Role
from jobs.operations.access import EVERY_GROUP, Actor, audit
from jobs.operations.reschedule import editing
from jobs.operations.tokens import RoleName, end_tokens_beyond_rights, require_admin_still
from jobs.specs.names import Name
from jobs.specs.strict import Strict

Grants = Iterable[tuple[int, str]]
KEEP_TOKENS = (
    "The ids of its tokens that are to go on although it loses their role. They become yours, "
    "and the rest are revoked."
)

IS_ADMIN_OF_EVERY_GROUP = Q(is_superuser=True) | Q(
    grants__role=Role.ADMIN, grants__group=EVERY_GROUP
)


class GrantSpec(Strict):
    role: RoleName
    group: Name | None = Field(None, description="A job group. Default: every group.")


class UserSpec(Strict):
    grants: list[GrantSpec] = Field(max_length=1000, description="These replace its roles.")
    active: bool = Field(True, description="An inactive user is signed out, and can't sign in.")
    password: str | None = Field(None, max_length=1000, description="A new user needs one.")
    keep_tokens: list[int] = Field([], max_length=1000, description=KEEP_TOKENS)


def uses_single_sign_on(user: User) -> bool:
    return hasattr(user, "identity")


def described(user: User) -> dict[str, Any]:
    """The user's grants and `active`, in the shape of a `UserSpec`."""
    held = {(grant.role, grant.group) for grant in user.grants.all()}
    held |= {(Role.ADMIN, EVERY_GROUP)} if user.is_superuser else set()
    grants = [
        {"role": Role(role).name.lower(), "group": group or None} for role, group in sorted(held)
    ]
    return {"grants": grants, "active": user.is_active}


def set_grants(user: User, grants: Grants) -> None:
    """Replaces the grants and saves the user. Any grant makes it staff, and none a superuser."""
    wanted = set(grants)
    user.is_staff, user.is_superuser = bool(wanted), False
    user.save()
    user.grants.all().delete()
    Grant.objects.bulk_create(Grant(user=user, role=role, group=group) for role, group in wanted)


@contextmanager
def _keeping_an_admin() -> Iterator[None]:
    with editing():
        admins = User.objects.filter(IS_ADMIN_OF_EVERY_GROUP, is_active=True)
        had_one = admins.exists()
        yield
        if had_one and not admins.exists():
            raise Conflict("that would leave no user who is an admin of every group")


@_keeping_an_admin()
def save_user(actor: Actor, name: str, spec: UserSpec, only_new: bool = False) -> User:
    require_admin_still(actor)
    user = User.objects.filter(username=User.normalize_username(name)).first()
    if user and only_new:
        raise Invalid([Problem(("name",), "another user already has this name")])
    before, user = described(user) if user else None, user or User(username=name)
    if problems := list(_problems(user, spec)):
        raise Invalid(problems)
    if spec.password:
        user.set_password(spec.password)
    # On the way back in too: a sign-in may have been under way when the user was shut out.
    if before and user.is_active != spec.active:
        _end_sessions(user)
    user.is_active = spec.active
    set_grants(user, ((Role[g.role.upper()], g.group or EVERY_GROUP) for g in spec.grants))
    audit_user(actor, user, before)
    if before and spec.password:
        _audit_password(actor, user)
    end_tokens_beyond_rights(actor, user, spec.keep_tokens)
    return user


def audit_user(actor: Actor, user: User, before: dict[str, Any] | None = None) -> None:
    """Records that the user was created, or how it differs from `before` if it does."""
    if (after := described(user)) != before:
        verb = "changed" if before else "created"
        audit([actor.did(verb, f"the user {user}", before=before, after=after)])


def _audit_password(actor: Actor, user: User) -> None:
    audit([actor.did("set", f"the password of {user}")])


@transaction.atomic
def set_password(actor: Actor, user: User, password: str) -> None:
    """One's own, or an admin's reset. It signs the user out everywhere."""
    if actor.user_id != user.pk:
        actor.require(Role.ADMIN)
    if problems := list(_password_problems(user, password)):
        raise Invalid(problems)
    user.set_password(password)
    user.save(update_fields=["password"])  # The rest may have been changed since it was read.
    _audit_password(actor, user)


def _end_sessions(user: User) -> None:
    """Django only ignores an inactive user's sessions, and has no index from a user to them."""
    live = Session.objects.filter(expire_date__gt=timezone.now())
    theirs = [one.pk for one in live if one.get_decoded().get(SESSION_KEY) == str(user.pk)]
    Session.objects.filter(pk__in=theirs).delete()


def _problems(user: User, spec: UserSpec) -> Iterator[Problem]:
    if not user.pk:
        try:
            user.full_clean(exclude=["password"])
        except ValidationError as error:
            yield Problem(("name",), " ".join(error.messages))
    if spec.password:
        yield from _password_problems(user, spec.password)
    elif not user.pk:
        yield Problem(("password",), "is required for a new user")


def _password_problems(user: User, password: str) -> Iterator[Problem]:
    if uses_single_sign_on(user):
        yield Problem(("password",), "this user signs in through the provider, and has none here")
        return
    try:
        validate_password(password, user)
    except ValidationError as error:
        yield Problem(("password",), " ".join(error.messages))


@_keeping_an_admin()
def delete_user(actor: Actor, user: User, keep_tokens: Collection[int] = ()) -> None:
    require_admin_still(actor)
    audit([actor.did("deleted", f"the user {user}", before=described(user))])
    user.is_active = False
    end_tokens_beyond_rights(actor, user, keep_tokens)
    user.delete()
