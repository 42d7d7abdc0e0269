"""Secrets, tokens and the audit trail."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.shortcuts import get_object_or_404
from ninja import Query, Router, Schema
from pydantic import Field

from jobs.api.paging import Page, Paging, page_of
from jobs.api.request import ApiRequest, Id
from jobs.models import AuditEntry, Role, Secret, Token
from jobs.operations.secrets import delete_secrets, set_secret
from jobs.operations.tokens import RoleName, TokenSpec, create_token, revoke_tokens
from jobs.queries import audit
from jobs.specs.strict import Strict

router = Router(tags=["Secrets, tokens and the audit trail"])


class SecretRow(Schema):
    name: str
    updated_at: datetime
    updated_by: str


class SecretValue(Strict):
    value: str = Field(description="It can never be read back.")


class TokenRow(Schema):
    id: int
    name: str
    ending: str = Field(description="Its last four characters.")
    role: RoleName = Field(validation_alias="role_name")
    groups: list[str] = Field(description="Empty: every group.")
    created_at: datetime
    created_by: str
    expires_at: datetime | None
    revoked_at: datetime | None
    last_used_at: datetime | None


class NewToken(TokenRow):
    token: str = Field(description="It is shown only here.")


class AuditFilters(Paging):
    job: str = Field("", max_length=500, description="group/name. It may have been deleted.")
    actor: str = Field("", max_length=500, description="A user's name, or `token NAME`.")


class AuditRow(Schema):
    id: int
    at: datetime
    actor: str
    interface: str
    verb: str
    subject: str
    job: str | None
    before: Any
    after: Any

    @staticmethod
    def resolve_job(entry: AuditEntry) -> str | None:
        return str(entry.job) if entry.job else None


@router.get("secrets", response=Page[SecretRow])
def list_secrets(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    """Their names, and never a value."""
    request.auth.require(Role.ADMIN)
    return page_of(Secret.listed(), paging, ["name"], list)


@router.put("secrets/{name}", response=SecretRow)
def save_secret(request: ApiRequest, name: str, body: SecretValue) -> Secret:
    """Creates or replaces it. Runs that start from now on get the new value."""
    return set_secret(request.auth, name, body.value)


@router.delete("secrets/{name}", response={204: None})
def delete_secret(request: ApiRequest, name: str) -> None:
    """A 409 while a job uses it."""
    request.auth.require(Role.ADMIN)
    delete_secrets(request.auth, [get_object_or_404(Secret, name=name)])


@router.get("tokens", response=Page[TokenRow])
def list_tokens(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    """Newest first, with those that have expired or been revoked."""
    request.auth.require(Role.ADMIN)
    return page_of(Token.objects.all(), paging, ["-id"], list)


@router.post("tokens", response={201: NewToken})
def make_token(request: ApiRequest, body: TokenSpec) -> dict[str, Any]:
    record, token = create_token(request.auth, body)
    return vars(record) | {"role_name": record.role_name, "token": token}


@router.delete("tokens/{id}", response={204: None})
def revoke_token(request: ApiRequest, id: Id) -> None:  # noqa: A002
    """It stops working at once, and stays in the list."""
    request.auth.require(Role.ADMIN)
    revoke_tokens(request.auth, [get_object_or_404(Token, pk=id)])


@router.get("audit", response=Page[AuditRow])
def list_audit_entries(request: ApiRequest, filters: Query[AuditFilters]) -> dict[str, Any]:
    """Who changed or ran what, and through which interface, newest first."""

    def shown(entries: Sequence[AuditEntry]) -> Sequence[AuditEntry]:
        return audit.as_shown(request.auth, entries)

    entries = audit.entries_for(request.auth, filters.job, filters.actor)
    return page_of(entries, filters, ["-id"], shown)
