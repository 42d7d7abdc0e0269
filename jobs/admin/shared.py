"""Calendars, pools, pauses, grants, tokens and secrets."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import TextField
from django.http import HttpRequest, QueryDict

from jobs.admin.base import RoleAdmin, actor_of
from jobs.admin.editors import EditorAdmin
from jobs.models import Calendar, Grant, Pause, Pool, Role, Secret, Token
from jobs.operations import pausing
from jobs.operations.access import Actor
from jobs.operations.calendars import delete_calendars
from jobs.operations.pools import delete_pools, save_pools
from jobs.pages.editor.calendar_form import CalendarForm

ONE_LINE: Any = {TextField: {"widget": forms.TextInput}}


@admin.register(Calendar)
class CalendarAdmin(EditorAdmin[Calendar]):
    writer = Role.EDITOR
    editor_template = "calendars/editor.html"
    search_fields = ("name",)

    def editor(self, actor: Actor, posted: QueryDict | None, row: Calendar | None) -> CalendarForm:
        return CalendarForm(actor, posted, row)

    def remove(self, actor: Actor, rows: Sequence[Calendar]) -> None:
        delete_calendars(actor, rows)


@admin.register(Pool)
class PoolAdmin(RoleAdmin[Pool]):
    writer = Role.EDITOR
    fields = list_display = ("name", "size")
    search_fields = ("name",)
    formfield_overrides = ONE_LINE

    def get_readonly_fields(self, request: HttpRequest, obj: Pool | None = None) -> tuple[str, ...]:
        return ("name",) if obj else ()  # Jobs name it.

    def save_model(self, request: HttpRequest, obj: Pool, form: Any, change: bool) -> None:
        save_pools(actor_of(request), {obj.name: obj.size})
        obj.pk = Pool.objects.get(name=obj.name).pk

    def remove(self, actor: Actor, rows: Sequence[Pool]) -> None:
        delete_pools(actor, rows)


@admin.register(Pause)
class PauseAdmin(RoleAdmin[Pause]):
    """Adding one pauses a group, and deleting it resumes the group."""

    group, writer = "group", Role.OPERATOR
    list_display = ("__str__", "since", "by")
    fieldsets = ((None, {"fields": ("group",), "description": "Empty for the whole cluster."}),)
    formfield_overrides = ONE_LINE

    def has_change_permission(self, request: HttpRequest, obj: Pause | None = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Pause, form: Any, change: bool) -> None:
        pausing.set_group_paused(actor_of(request), obj.group, True)
        obj.pk = Pause.objects.get(group=obj.group).pk

    def remove(self, actor: Actor, rows: Sequence[Pause]) -> None:
        actor.require(Role.OPERATOR, (pause.group for pause in rows))
        for pause in rows:
            pausing.set_group_paused(actor, pause.group, False)


@admin.register(Grant)
class GrantAdmin(RoleAdmin[Grant]):
    """A user's own page changes them, and sees to it that an admin remains."""

    reader = Role.ADMIN
    list_display = ("user", "role", "group")
    list_filter = ("role",)
    search_fields = ("user__username", "group")


@admin.register(Token)
class TokenAdmin(RoleAdmin[Token]):
    reader = Role.ADMIN
    fields = list_display = ("name", "role", "groups", "expires_at", "revoked_at", "last_used_at")
    search_fields = ("name",)


@admin.register(Secret)
class SecretAdmin(RoleAdmin[Secret]):
    reader = Role.ADMIN
    fields = list_display = ("name", "updated_at", "updated_by")
    search_fields = ("name",)
