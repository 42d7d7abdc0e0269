"""Pools in the admin."""

from collections.abc import Sequence

from django.contrib import admin
from django.http import QueryDict

from jobs.admin.editors import SpecAdmin
from jobs.models import Pool, Role
from jobs.operations.access import Actor
from jobs.operations.pools import delete_pools
from jobs.pages.spec_forms import PoolForm


@admin.register(Pool)
class PoolAdmin(SpecAdmin[Pool]):
    writer = Role.EDITOR
    list_display = ("name", "size", "rate")
    search_fields = ("name",)

    def editor(self, actor: Actor, posted: QueryDict | None, row: Pool | None) -> PoolForm:
        return PoolForm(actor, posted, row)

    def remove(self, actor: Actor, rows: Sequence[Pool]) -> None:
        delete_pools(actor, rows)
