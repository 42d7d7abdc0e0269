"""Workflows, to read, and watermarks, to read and reset."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse

from jobs.actions.placeholders import as_text
from jobs.admin.base import CappedPaginator, RoleAdmin, actor_of
from jobs.models import Watermark, Workflow
from jobs.operations.watermarks import reset_watermarks
from jobs.queries.workflows import watermark_rows


@admin.register(Workflow)
class WorkflowAdmin(RoleAdmin[Workflow]):
    group = "run__job__group"
    audit_subject = "run {row.pk}"
    paginator = CappedPaginator
    fields = ("progress", "stops_as")
    ordering = ("-pk",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Workflow]:
        return super().get_queryset(request).defer("definition", "items", "progress")

    def get_view_on_site_url(self, obj: Workflow | None = None) -> str | None:
        return reverse("run", args=[obj.pk]) if obj else None


@admin.register(Watermark)
class WatermarkAdmin(RoleAdmin[Watermark]):
    group = "job__group"
    audit_subject = "{row}"
    list_display = ("job", "name", "as_of", "origin")
    fields = (*list_display, "shown_value")
    readonly_fields = ("shown_value",)
    search_fields = ("job__name", "name")
    actions = ("reset",)

    def get_object(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Watermark | None:
        if mark := super().get_object(request, *args, **kwargs):
            values = {
                row["name"]: row["value"] for row in watermark_rows(actor_of(request), mark.job)
            }
            mark.value = as_text(values.get(mark.name))
        return mark

    @admin.display(description="Value")
    def shown_value(self, mark: Watermark) -> str:
        return mark.value

    @admin.action(description="Reset selected watermarks", permissions=["operate"])
    def reset(self, request: HttpRequest, marks: QuerySet[Watermark]) -> None:
        for mark in marks:
            reset_watermarks(actor_of(request), mark.job, mark.name)
        self.message_user(request, "The next runs start from their params.")
