"""Jobs' versions, to read and to roll back to."""

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html
from django.utils.text import capfirst

from jobs.admin.base import CappedPaginator, RoleAdmin, actor_of
from jobs.exceptions import Refusal, as_sentence
from jobs.jobfile.writing import difference, in_order, to_yaml
from jobs.models import AuditEntry, JobVersion, Role
from jobs.operations.access import Actor
from jobs.operations.reschedule import editing
from jobs.operations.rollback import roll_back
from jobs.queries.audit import entries_for
from jobs.queries.jobs import job_with_key, named_like
from jobs.queries.versions import shown_definition, version_before

MOST_AT_ONCE = 100


@admin.register(JobVersion)
class JobVersionAdmin(RoleAdmin[JobVersion]):
    group = "job__group"
    paginator = CappedPaginator
    list_display = ("job", "number", "is_current", "at", "actor", "interface", "restores")
    list_select_related = ("job",)
    ordering = ("-id",)
    sortable_by = ()
    fields = (*list_display, "changes", "written")
    readonly_fields = ("is_current", "changes", "written")
    search_fields = ("job__name",)
    search_help_text = "A job as group/name, or part of its name."
    actions = ("roll_back",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[JobVersion]:
        return super().get_queryset(request).defer("definition")

    def get_object(
        self, request: HttpRequest, object_id: str, from_field: str | None = None
    ) -> JobVersion | None:
        if version := super().get_object(request, object_id, from_field):
            before, after = (
                shown_definition(actor_of(request), each)
                for each in (version_before(version), version)
            )
            vars(version)["shown"] = {
                "changes": "\n".join(difference(before, after)),
                "written": to_yaml(in_order(after)) if after else "",
            }
        return version

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[JobVersion], search_term: str
    ) -> tuple[QuerySet[JobVersion], bool]:
        if job := job_with_key(actor_of(request), search_term.strip()):
            return queryset.filter(job=job), False
        return queryset.filter(named_like(search_term, "job__")), False

    def audit_trail(self, actor: Actor, row: JobVersion) -> QuerySet[AuditEntry]:
        return entries_for(actor).filter(job=row.job_id)

    def get_view_on_site_url(self, obj: JobVersion | None = None) -> str | None:
        if not obj:
            return None
        return reverse(
            "versions", args=(obj.job.group, obj.job.name), query={"version": obj.number}
        )

    def has_edit_permission(self, request: HttpRequest) -> bool:
        return self.has_role(request, Role.EDITOR)

    @admin.display(description="Current", boolean=True)
    def is_current(self, version: JobVersion) -> bool:
        return version.number == version.job.version

    def changes(self, version: JobVersion) -> str:
        return format_html("<pre>{}</pre>", vars(version)["shown"]["changes"])

    @admin.display(description="Definition")
    def written(self, version: JobVersion) -> str:
        return format_html("<pre>{}</pre>", vars(version)["shown"]["written"])

    @admin.action(description="Roll back to selected versions", permissions=["edit"])
    def roll_back(self, request: HttpRequest, versions: QuerySet[JobVersion]) -> None:
        """All of them, or none."""
        chosen = list(versions[: MOST_AT_ONCE + 1])
        if len(chosen) > MOST_AT_ONCE or len({each.job_id for each in chosen}) < len(chosen):
            raise Refusal(f"choose one version of each job, and at most {MOST_AT_ONCE} jobs")
        with editing():
            done = [roll_back(actor_of(request), each.job, each.number) for each in chosen]
        for each in done:
            self.message_user(request, each.sentence())
            for warning in each.warnings:
                self.message_user(request, as_sentence(capfirst(warning)), messages.WARNING)
