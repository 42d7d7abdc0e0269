"""The API's operations on users."""

from datetime import datetime
from typing import Any

from django.contrib.auth.models import User
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Query, Router, Schema, Status
from pydantic import Field

from jobs.api.names import warn_of_unknown
from jobs.api.paging import Page, Paging, page_of
from jobs.api.request import ApiRequest
from jobs.api.tokens import TokenRow
from jobs.exceptions import Invalid, Problem
from jobs.models import Role
from jobs.operations.tokens import tokens_of
from scheduler_site.accounts import users
from scheduler_site.accounts.users import KEEP_TOKENS, GrantSpec, UserSpec

router = Router(tags=["Users"])


class UserRow(Schema):
    name: str
    grants: list[GrantSpec]
    active: bool
    single_sign_on: bool
    last_login: datetime | None


class Kept(Schema):
    keep_tokens: list[int] = Field([], max_length=1000, description=KEEP_TOKENS)


def _row(user: User) -> dict[str, Any]:
    return users.described(user) | {
        "name": user.username,
        "single_sign_on": users.uses_single_sign_on(user),
        "last_login": user.last_login,
    }


@router.get("users", response=Page[UserRow])
def list_users(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    request.auth.require(Role.ADMIN)
    everyone = User.objects.select_related("identity").prefetch_related("grants")
    return page_of(everyone, paging, ["username"], lambda found: [*map(_row, found)])


@router.get("users/{name}/tokens", response=Page[TokenRow])
def list_tokens_of_user(request: ApiRequest, name: str, paging: Query[Paging]) -> dict[str, Any]:
    """Those that end with it, and those with no `user` that were made in its name, which don't."""
    request.auth.require(Role.ADMIN)
    tokens = tokens_of(get_object_or_404(User, username=name)).select_related("user")
    return page_of(tokens, paging, ["id"], list)


@router.put("users/{name}", response={200: UserRow, 201: UserRow})
def save_user(
    request: ApiRequest, name: str, body: UserSpec, response: HttpResponse
) -> Status[dict[str, Any]]:
    """Creates or changes it. A new password signs it out everywhere.

    Its tokens are revoked if it is no longer active, or no longer has their role.
    """
    warn_of_unknown(request, response, body.model_dump(include={"grants"}))
    existed = User.objects.filter(username=name).exists()
    return Status(200 if existed else 201, _row(users.save_user(request.auth, name, body)))


@router.delete("users/{name}", response={204: None})
def delete_user(request: ApiRequest, name: str, kept: Query[Kept]) -> None:
    """Its tokens are revoked. A 409 for the last admin. What it did stays in the audit trail."""
    request.auth.require(Role.ADMIN)
    if b"keep_tokens" in request.body:  # To ignore it would revoke them for good.
        raise Invalid([Problem(("keep_tokens",), "goes in the address: ?keep_tokens=ID")])
    users.delete_user(request.auth, get_object_or_404(User, username=name), kept.keep_tokens)
