"""Runs, deliveries, alerts and the audit trail: read-only, and large."""

from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from jobs.actions.placeholders import as_text
from jobs.admin.base import CappedPaginator, RoleAdmin, actor_of
from jobs.engine.pauses import bring_up_to_date
from jobs.exceptions import Refusal
from jobs.models import AuditEntry, Delivery, Job, Role, Run, StartMark
from jobs.models.alert import Alert
from jobs.models.run import HAS_A_TIME
from jobs.operations import running
from jobs.queries.workflows import shown_values
from jobs.schedules.words import counted
from jobs.specs.names import split_job

MOST_AT_ONCE = 1000


def _chosen(runs: QuerySet[Run]) -> list[Run]:
    """Limits the selection, because "Select all" could mean millions of runs."""
    if len(chosen := list(runs[: MOST_AT_ONCE + 1])) > MOST_AT_ONCE:
        raise Refusal(f"choose at most {MOST_AT_ONCE:,} runs at once")
    return chosen


@admin.register(Run)
class RunAdmin(RoleAdmin[Run]):
    group = "job__group"
    audit_subject = "run {row.pk}"
    paginator = CappedPaginator
    list_display = ("id", "job_name", "state", "scheduled_for", "attempt", "node", "reason")
    list_filter = ("state", "scheduled_for")
    ordering = ("-scheduled_for", "-id")
    sortable_by = ("id", "scheduled_for")
    exclude = ("trigger", "task", "parent")  # A run outlives these rows.
    readonly_fields = ("shown_outputs", "workflow_link")
    search_fields = ("id",)
    search_help_text = "A run's number, which finds its steps too, or a job as name or group/name."
    actions = ("cancel", "retry")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Run]:
        return super().get_queryset(request).defer("output").prefetch_related("job", "task")

    def get_object(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Run | None:
        run = super().get_object(request, *args, **kwargs)
        bring_up_to_date([run] if run else [])
        if run:
            run.outputs = as_text(shown_values(actor_of(request), run.job.group, run.outputs))
        return actor_of(request).shown_run(run) if run else None

    @admin.display(description="Outputs")
    def shown_outputs(self, run: Run) -> str:
        return run.outputs or ""

    @admin.display(description="Workflow")
    def workflow_link(self, run: Run) -> str:
        if not (number := run.parent_id or (run.is_workflow and run.pk)):
            return "-"
        url = reverse("admin:jobs_run_changelist", query={"q": number})
        return format_html('<a href="{}">Run {} and its steps</a>', url, number)

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Run], search_term: str
    ) -> tuple[QuerySet[Run], bool]:
        """Exact matches only, which an index serves. A substring would scan the table."""
        if not (term := search_term.strip()):
            return queryset.filter(HAS_A_TIME), False
        group, name = split_job(term)
        jobs = Job.with_deleted.filter(Q(group=group) if "/" in term else Q(), name=name)
        found = Q(HAS_A_TIME, job__in=list(jobs.values_list("pk", flat=True)))
        if term.isdecimal():
            found |= Q(pk=int(term[:18])) | Q(parent=int(term[:18]))
        return queryset.filter(found), False

    def get_view_on_site_url(self, obj: Run | None = None) -> str | None:
        return reverse("run", args=[obj.pk]) if obj else None

    @admin.display(description="Job")
    def job_name(self, run: Run) -> str:
        """Listing the relation itself would join every run to its job before sorting."""
        return run.subject

    @admin.action(description="Cancel selected runs", permissions=["operate"])
    def cancel(self, request: HttpRequest, runs: Any) -> None:
        cancelled = running.cancel(actor_of(request), _chosen(runs))
        self.message_user(request, f"Cancelled {counted(cancelled, 'run')}.")

    @admin.action(description="Retry selected runs", permissions=["operate"])
    def retry(self, request: HttpRequest, runs: Any) -> None:
        again = running.rerun(actor_of(request), _chosen(runs), unless_mended=True)
        self.message_user(request, f"Retrying {counted(len(again), 'run')}.")


@admin.register(StartMark)
class StartMarkAdmin(RoleAdmin[StartMark]):
    reader = Role.VIEWER
    paginator = CappedPaginator
    list_display = ("at", "reservation", "owner")
    sortable_by = ()


@admin.register(Delivery)
class DeliveryAdmin(RoleAdmin[Delivery]):
    group = "job__group"
    paginator = CappedPaginator
    list_display = ("at", "job", "outcome", "count", "sender", "key", "run", "reason")
    list_filter = ("outcome", "verified")
    search_fields = ("job__name", "key")
    sortable_by = ()


@admin.register(AuditEntry)
class AuditEntryAdmin(RoleAdmin[AuditEntry]):
    reader = Role.ADMIN  # Its entries hold definitions, with any credential typed into them.
    paginator = CappedPaginator
    list_display = ("at", "actor", "interface", "verb", "subject")
    list_filter = ("at",)
    search_fields = ("actor", "subject")
    sortable_by = ()


@admin.register(Alert)
class AlertAdmin(RoleAdmin[Alert]):
    reader = Role.VIEWER
    paginator = CappedPaginator
    list_display = ("at", "kind", "subject", "times")
    list_filter = ("kind",)
