"""Listing, saving and deleting pools."""

from typing import Any

from django.shortcuts import get_object_or_404
from ninja import Query, Router, Schema

from jobs.api.paging import Page, Paging, page_of
from jobs.api.request import ApiRequest
from jobs.models import Pool, Role
from jobs.operations.pools import delete_pools, save_pools
from jobs.specs.names import Name
from jobs.specs.pool import PoolSpec

router = Router(tags=["Calendars and pools"])


class PoolRow(Schema):
    name: str
    size: int | None
    rate: str | None

    @staticmethod
    def resolve_rate(pool: Pool) -> str | None:
        return pool.rate or None


@router.get("pools", response=Page[PoolRow])
def list_pools(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    return page_of(Pool.objects.all(), paging, ["name"], list)


@router.put("pools/{name}", response=PoolRow)
def save_pool(request: ApiRequest, name: Name, body: PoolSpec) -> Pool:
    """Creates it, or replaces both of its limits."""
    request.auth.require(Role.EDITOR)
    save_pools(request.auth, {name: body})
    return Pool.objects.get(name=name)


@router.delete("pools/{name}", response={204: None})
def delete_pool(request: ApiRequest, name: str) -> None:
    """A 409 while a job uses it."""
    delete_pools(request.auth, [get_object_or_404(Pool, name=name)])
