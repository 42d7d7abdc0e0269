"""Paused groups in the admin."""

from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from jobs.admin.base import ONE_LINE_TEXT, RoleAdmin, actor_of
from jobs.models import Pause, Role
from jobs.operations import pausing
from jobs.operations.access import Actor


@admin.register(Pause)
class PauseAdmin(RoleAdmin[Pause]):
    """Adding one pauses a group, and deleting it resumes the group."""

    group, writer = "group", Role.OPERATOR
    audit_subject = "{row}"
    list_display = ("__str__", "since", "by")
    fieldsets = ((None, {"fields": ("group",), "description": "Empty for the whole cluster."}),)
    formfield_overrides = ONE_LINE_TEXT

    def has_change_permission(self, request: HttpRequest, obj: Pause | None = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Pause, form: Any, change: bool) -> None:
        pausing.set_group_paused(actor_of(request), obj.group, True)
        obj.pk = Pause.objects.get(group=obj.group).pk

    def remove(self, actor: Actor, rows: Sequence[Pause]) -> None:
        actor.require(Role.OPERATOR, (pause.group for pause in rows))
        for pause in rows:
            pausing.set_group_paused(actor, pause.group, False)
