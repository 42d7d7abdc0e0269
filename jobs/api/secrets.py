"""Listing, setting and deleting secrets."""

from datetime import datetime
from typing import Any

from ninja import Query, Router, Schema
from pydantic import Field

from jobs.api.paging import Page, Paging, page_of
from jobs.api.request import ApiRequest
from jobs.exceptions import NotFound
from jobs.models import Role, Secret
from jobs.operations.secrets import delete_secrets, set_secret
from jobs.specs.strict import Strict

router = Router(tags=["Secrets, tokens and the audit trail"])


class SecretRow(Schema):
    name: str
    updated_at: datetime
    updated_by: str


class SecretValue(Strict):
    value: str = Field(description="It can never be read back.")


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
    """A 409 while a job, a channel or a task that has yet to end uses it."""
    request.auth.require(Role.ADMIN)
    if not (secret := Secret.objects.filter(name=name).first()):
        raise NotFound(f"there is no secret {name!r}")
    delete_secrets(request.auth, [secret])
