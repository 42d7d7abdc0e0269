"""Apps in the admin."""

from collections.abc import Sequence

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from jobs.admin.base import actor_of
from jobs.admin.editors import SpecAdmin
from jobs.models import App, Role
from jobs.operations.access import Actor
from jobs.operations.apps import delete_apps, reload_apps
from jobs.pages.app_form import AppForm


@admin.register(App)
class AppAdmin(SpecAdmin[App]):
    audit_subject = "the app {row}"
    reader = writer = Role.ADMIN
    list_display = ("name",)
    search_fields = ("name",)
    actions = ("reload",)
    editor_form = AppForm

    def remove(self, actor: Actor, rows: Sequence[App]) -> None:
        delete_apps(actor, rows)

    @admin.action(description="Reload", permissions=["change"])
    def reload(self, request: HttpRequest, apps: QuerySet[App]) -> None:
        reload_apps(actor_of(request), list(apps))
        self.message_user(request, "Their workers are replaced, each after its current run.")
