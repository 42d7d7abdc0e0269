"""The runs that a restore holds, in the admin."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse

from jobs.admin.base import CappedPaginator, RoleAdmin, actor_of
from jobs.exceptions import Conflict, Refusal
from jobs.models import Hold, State
from jobs.operations import holds
from jobs.queries.held import dropped, kind_of, released
from jobs.specs.held import MOST_NUMBERS, HeldFilter


def _chosen(rows: QuerySet[Hold]) -> HeldFilter:
    numbers = list(rows.values_list("pk", flat=True)[: MOST_NUMBERS + 1])
    if not numbers:  # A filter with nothing in it would mean every run.
        raise Conflict("none of them is held any longer")
    if len(numbers) > MOST_NUMBERS:
        raise Refusal(f"choose at most {MOST_NUMBERS:,} at once, or use the page of held runs")
    return HeldFilter(runs=numbers)


@admin.register(Hold)
class HoldAdmin(RoleAdmin[Hold]):
    group = "run__job__group"
    paginator = CappedPaginator
    list_display = ("__str__", "run__job", "kind", "run__due_at")
    list_select_related = ("run__job",)
    ordering = ("run__due_at", "run")
    search_fields = ("run__job__group", "run__job__name")
    actions = ("release", "drop")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Hold]:
        return super().get_queryset(request).filter(run__state=State.WAITING)

    def get_view_on_site_url(self, obj: Hold | None = None) -> str | None:
        return reverse("run", args=[obj.pk]) if obj else None

    def kind(self, hold: Hold) -> str:
        return kind_of(hold.run.cause)

    @admin.action(description="Release selected runs", permissions=["operate"])
    def release(self, request: HttpRequest, rows: Any) -> None:
        self.message_user(request, released(holds.release(actor_of(request), _chosen(rows))))

    @admin.action(description="Drop selected runs", permissions=["operate"])
    def drop(self, request: HttpRequest, rows: Any) -> None:
        self.message_user(request, dropped(holds.drop(actor_of(request), _chosen(rows))))
