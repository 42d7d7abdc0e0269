"""Listing, making and revoking API tokens."""

from datetime import datetime
from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Query, Router, Schema
from pydantic import Field

from jobs.api.names import warn_of_unknown
from jobs.api.paging import Page, Paging, page_of
from jobs.api.request import ApiRequest, Id
from jobs.exceptions import NotFound
from jobs.models import Role, Token
from jobs.operations.tokens import TokenRole, TokenSpec, create_token, revoke_tokens

router = Router(tags=["Secrets, tokens and the audit trail"])


class TokenRow(Schema):
    id: int
    name: str
    ending: str = Field(description="Its last four characters.")
    role: TokenRole = Field(validation_alias="role_name")
    groups: list[str] = Field(description="Empty: every group.")
    created_at: datetime
    created_by: str
    user: str | None = Field(
        validation_alias="user_name", description="It ends with this user's access."
    )
    expires_at: datetime | None
    revoked_at: datetime | None
    last_used_at: datetime | None


class NewToken(TokenRow):
    token: str = Field(description="It is shown only here.")


class Named(Schema):
    name: str = Field(max_length=200)


class Revoked(Schema):
    revoked: int = Field(description="How many.")


@router.get("tokens", response=Page[TokenRow])
def list_tokens(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    """Newest first, with those that have expired or been revoked."""
    request.auth.require(Role.ADMIN)
    return page_of(Token.objects.select_related("user"), paging, ["-id"], list)


@router.post("tokens", response={201: NewToken})
def make_token(request: ApiRequest, body: TokenSpec, response: HttpResponse) -> dict[str, Any]:
    record, token = create_token(request.auth, body)
    warn_of_unknown(request, response, body.written())
    return vars(record) | {
        "role_name": record.role_name,
        "user_name": record.user_name,
        "token": token,
    }


@router.delete("tokens", response=Revoked)
def revoke_tokens_by_name(request: ApiRequest, named: Query[Named]) -> Revoked:
    """Every token of that name, even the one that is calling."""
    request.auth.require(Role.ADMIN)
    if not (tokens := list(Token.objects.filter(name=named.name, revoked_at=None))):
        raise NotFound(f"there is no token {named.name!r} to revoke")
    revoke_tokens(request.auth, tokens)
    return Revoked(revoked=len(tokens))


@router.delete("tokens/{id}", response={204: None})
def revoke_token(request: ApiRequest, id: Id) -> None:  # noqa: A002
    """It stops working at once, and stays in the list."""
    request.auth.require(Role.ADMIN)
    revoke_tokens(request.auth, [get_object_or_404(Token, pk=id)])
