"""Channels, alert rules, their messages and the retention."""

from collections.abc import Sequence

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, QueryDict

from jobs.admin.base import RoleAdmin, actor_of
from jobs.admin.editors import SpecAdmin
from jobs.models import AlertRule, Channel, Message, Retention, Role
from jobs.operations import alerting
from jobs.operations.access import Actor
from jobs.pages.spec_forms import ChannelForm, RetentionForm, RuleForm


@admin.register(Channel)
class ChannelAdmin(SpecAdmin[Channel]):
    writer = Role.ADMIN
    list_display = ("name", "at_most_every", "ping_every", "worked_at", "error")
    actions = ("send_test",)
    editor_form = ChannelForm

    def remove(self, actor: Actor, rows: Sequence[Channel]) -> None:
        alerting.delete_channels(actor, rows)

    @admin.action(description="Send a test", permissions=["change"])
    def send_test(self, request: HttpRequest, channels: QuerySet[Channel]) -> None:
        for channel in channels:
            alerting.send_test(actor_of(request), channel)
        self.message_user(request, "The leader will send the test. See Messages for its outcome.")


@admin.register(AlertRule)
class AlertRuleAdmin(SpecAdmin[AlertRule]):
    audit_subject = "the alert {row}"
    group, writer = "group", Role.EDITOR
    list_display = ("name", "job", "group", "sentence", "channel")
    search_fields = ("name",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[AlertRule]:
        return alerting.visible_rules(actor_of(request))

    editor_form = RuleForm

    def remove(self, actor: Actor, rows: Sequence[AlertRule]) -> None:
        alerting.delete_rules(actor, rows)


@admin.register(Message)
class MessageAdmin(RoleAdmin[Message]):
    reader = Role.VIEWER
    list_display = ("title", "channel", "state", "created_at", "tries", "error")
    list_filter = ("channel",)


@admin.register(Retention)
class RetentionAdmin(SpecAdmin[Retention]):
    audit_subject = "the retention"
    writer = Role.ADMIN
    list_display = ("__str__",)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return super().has_add_permission(request) and not Retention.objects.exists()

    def has_delete_permission(self, request: HttpRequest, obj: Retention | None = None) -> bool:
        return False

    def editor(
        self, actor: Actor, posted: QueryDict | None, row: Retention | None
    ) -> RetentionForm:
        return RetentionForm(actor, posted)
