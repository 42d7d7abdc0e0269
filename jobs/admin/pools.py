"""Pools in the admin."""

from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from jobs.admin.base import ONE_LINE_TEXT, RoleAdmin, actor_of
from jobs.models import Pool, Role
from jobs.operations.access import Actor
from jobs.operations.pools import delete_pools, save_pools


@admin.register(Pool)
class PoolAdmin(RoleAdmin[Pool]):
    writer = Role.EDITOR
    fields = list_display = ("name", "size", "rate")
    search_fields = ("name",)
    formfield_overrides = ONE_LINE_TEXT

    def get_readonly_fields(self, request: HttpRequest, obj: Pool | None = None) -> tuple[str, ...]:
        return ("name",) if obj else ()  # Jobs refer to a pool by its name.

    def save_model(self, request: HttpRequest, obj: Pool, form: Any, change: bool) -> None:
        save_pools(actor_of(request), {obj.name: {"size": obj.size, "rate": obj.rate or None}})
        obj.pk = Pool.objects.get(name=obj.name).pk

    def remove(self, actor: Actor, rows: Sequence[Pool]) -> None:
        delete_pools(actor, rows)
