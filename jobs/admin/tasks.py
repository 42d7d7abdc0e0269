"""Future tasks in the admin, where they can be found, moved and cancelled."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.helpers import ActionForm
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse

from jobs.admin.base import CappedPaginator, RoleAdmin, actor_of
from jobs.exceptions import Refusal
from jobs.models import Task
from jobs.operations.tasks import MOST_TASKS_AT_ONCE, cancel_each, move_each
from jobs.pages.forms import moment_field
from jobs.queries.tasks import TASK_STATES, in_state
from jobs.schedules.words import counted
from jobs.specs.task import Move

MOST_MOVED = 200  # Each takes several statements, and their groups' keys are locked meanwhile.


class ByState(admin.SimpleListFilter):
    title = parameter_name = "state"

    def lookups(self, *_: object) -> list[tuple[str, str]]:
        return [(state.value, state.label) for state in TASK_STATES]

    def queryset(self, request: HttpRequest, tasks: QuerySet[Task]) -> QuerySet[Task]:
        return in_state(tasks, state) if (state := self.value()) else tasks


class WithTime(ActionForm):
    at = moment_field(label="Move to:", required=False)


@admin.register(Task)
class TaskAdmin(RoleAdmin[Task]):
    group = "group"
    paginator = CappedPaginator
    list_display = ("id", "group_name", "key", "name", "at", "ended_as")
    list_filter = (ByState,)
    ordering = ("-id",)
    sortable_by = ("id",)
    exclude = ("work",)
    search_fields = ("key",)
    search_help_text = "A task's whole key."
    actions = ("cancel", "move")
    action_form = WithTime

    def get_object(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Task | None:
        if task := super().get_object(request, *args, **kwargs):
            shown = actor_of(request).shown
            task.definition = shown(task.definition, task.group)
            task.params = shown(task.params, task.group)
        return task

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Task], search_term: str
    ) -> tuple[QuerySet[Task], bool]:
        """Exact matches only, which an index serves. A substring would scan the table."""
        return queryset.filter(holds_key=True, key=search_term) if search_term else queryset, False

    def get_view_on_site_url(self, obj: Task | None = None) -> str | None:
        return reverse("task", args=[obj.pk]) if obj else None

    @admin.display(description="Group")
    def group_name(self, task: Task) -> str:
        return task.group

    @admin.display(description="Ended as")
    def ended_as(self, task: Task) -> str | None:
        return task.ended_as.replace("_", " ").capitalize() or None

    @admin.action(description="Cancel selected tasks", permissions=["operate"])
    def cancel(self, request: HttpRequest, tasks: Any) -> None:
        cancel_each(actor_of(request), chosen := _at_most(MOST_TASKS_AT_ONCE, tasks))
        self.message_user(request, f"Cancelled {counted(len(chosen), 'task')}.")

    @admin.action(description="Move selected tasks", permissions=["operate"])
    def move(self, request: HttpRequest, tasks: Any) -> None:
        if not (at := WithTime.base_fields["at"].clean(request.POST.get("at"))):
            raise Refusal("give the time to move them to")
        move_each(actor_of(request), chosen := _at_most(MOST_MOVED, tasks), Move.parse({"at": at}))
        self.message_user(request, f"Moved {counted(len(chosen), 'task')}.")


def _at_most(limit: int, tasks: QuerySet[Task]) -> list[Task]:
    if len(chosen := list(tasks[: limit + 1])) > limit:
        raise Refusal(f"choose at most {limit:,} tasks at once")
    return chosen
