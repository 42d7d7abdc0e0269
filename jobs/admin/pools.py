"""Pools in the admin."""

from collections.abc import Sequence

from django.contrib import admin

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
    editor_form = PoolForm

    def remove(self, actor: Actor, rows: Sequence[Pool]) -> None:
        delete_pools(actor, rows)
