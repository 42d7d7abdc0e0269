"""Jobs and their triggers in the admin."""

from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, QueryDict

from jobs.admin.base import RoleAdmin, actor_of
from jobs.admin.editors import EditorAdmin
from jobs.models import AuditEntry, Job, Role, Trigger
from jobs.operations import pausing, running, saving
from jobs.operations.access import Actor
from jobs.pages.editor.job_form import JobForm, new_trigger
from jobs.queries.audit import entries_for
from jobs.queries.jobs import matching
from jobs.queries.pauses import resumed
from jobs.schedules.words import counted
from jobs.templatetags.components import job_state, job_url


@admin.register(Job)
class JobAdmin(EditorAdmin[Job]):
    group, writer = "group", Role.EDITOR
    change_form_template = "admin/job.html"
    editor_template = "jobs/editor/job.html"
    list_display = ("__str__", "schedule", "state", "failures", "updated_at")
    list_filter = ("paused", "held", "lane", "overlap", "group")
    search_fields = ("words",)
    actions = ("run", "pause", "resume")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Job]:
        return super().get_queryset(request).prefetch_related("triggers")

    def get_object(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Job | None:
        if job := super().get_object(request, *args, **kwargs):
            _ = job.fault  # This parses and caches it now: the next line masks its credentials.
            job.definition = actor_of(request).shown(job.definition, job.group)
        return job

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Job], search_term: str
    ) -> tuple[QuerySet[Job], bool]:
        return matching(actor_of(request), queryset, search_term), False

    def audit_trail(self, actor: Actor, row: Job) -> QuerySet[AuditEntry]:
        return entries_for(actor).filter(job=row)

    def get_view_on_site_url(self, obj: Job | None = None) -> str | None:
        return job_url(obj) if obj else None

    def has_change_permission(self, request: HttpRequest, obj: Job | None = None) -> bool:
        if obj is None:
            return self.has_role(request, Role.EDITOR)
        return actor_of(request).may(saving.role_to_change(obj), obj.group)

    has_delete_permission = has_change_permission

    def editor(self, actor: Actor, posted: QueryDict | None, row: Job | None) -> JobForm:
        return JobForm(actor, row.definition if row else {"triggers": [new_trigger()]}, posted, row)

    def remove(self, actor: Actor, rows: Sequence[Job]) -> object:
        return saving.delete_jobs(actor, rows)

    def schedule(self, job: Job) -> str:
        return "; ".join(map(str, job.triggers.all()))

    def state(self, job: Job) -> str:
        return job_state(job).capitalize()

    @admin.action(description="Run selected jobs now", permissions=["operate"])
    def run(self, request: HttpRequest, jobs: QuerySet[Job]) -> None:
        runs = running.run_now(actor_of(request), list(jobs))
        self.message_user(request, f"Started {counted(len(runs), 'job')}.")

    @admin.action(description="Pause selected jobs", permissions=["operate"])
    def pause(self, request: HttpRequest, jobs: QuerySet[Job]) -> None:
        pausing.set_jobs_paused(actor_of(request), list(jobs), True)
        self.message_user(request, f"Paused {counted(len(jobs), 'job')}.")

    @admin.action(description="Resume selected jobs", permissions=["operate"])
    def resume(self, request: HttpRequest, jobs: QuerySet[Job]) -> None:
        pausing.set_jobs_paused(actor_of(request), list(jobs), False)
        self.message_user(request, resumed(counted(len(jobs), "job"), jobs))


@admin.register(Trigger)
class TriggerAdmin(RoleAdmin[Trigger]):
    group = "job__group"
    list_display = ("__str__", "job", "next_at", "paused", "active", "error")
    list_filter = ("paused", "active", "calendar")
    list_select_related = ("job",)
    exclude = ("definition",)  # Its params may hold a credential, which the job's page hides.
    search_fields = ("job__group", "job__name")
    actions = ("pause", "resume")

    def audit_trail(self, actor: Actor, row: Trigger) -> QuerySet[AuditEntry]:
        """Its job's, since a trigger is edited as a part of that."""
        return entries_for(actor).filter(job=row.job_id)

    @admin.action(description="Pause selected triggers", permissions=["operate"])
    def pause(self, request: HttpRequest, triggers: QuerySet[Trigger]) -> None:
        pausing.set_triggers_paused(actor_of(request), list(triggers), True)
        self.message_user(request, f"Paused {counted(len(triggers), 'trigger')}.")

    @admin.action(description="Resume selected triggers", permissions=["operate"])
    def resume(self, request: HttpRequest, triggers: QuerySet[Trigger]) -> None:
        pausing.set_triggers_paused(actor_of(request), list(triggers), False)
        jobs = {trigger.job for trigger in triggers}
        self.message_user(request, resumed(counted(len(triggers), "trigger"), jobs))
