"""The base of every admin class, which checks Tickwell's roles in place of Django's permissions."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import django_stubs_ext
from django import forms
from django.contrib import admin, messages
from django.contrib.admin.utils import unquote
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Model, QuerySet, TextField
from django.http import HttpRequest, HttpResponseRedirect
from django.utils.text import capfirst

from jobs.exceptions import Forbidden, Refusal, as_sentence
from jobs.jobfile.writing import difference
from jobs.models import AuditEntry, Role
from jobs.operations.access import Actor
from jobs.queries.audit import as_shown, entries_for

django_stubs_ext.monkeypatch()  # Lets ModelAdmin[Job] and the like be written at run time.

Row = TypeVar("Row", bound=Model)
MOST_COUNTED = 10_000
ONE_LINE_TEXT: Any = {TextField: {"widget": forms.TextInput}}


def actor_of(request: HttpRequest) -> Actor:
    """Kept on the request, because the admin checks permissions dozens of times for a page."""
    if "actor" not in vars(request):
        vars(request)["actor"] = Actor.of(request.user, "admin")
    actor: Actor = vars(request)["actor"]
    return actor


class CappedPaginator(Paginator[Any]):
    """Stops counting at MOST_COUNTED, because counting millions of rows takes seconds."""

    @cached_property
    def count(self) -> int:
        rows: Any = self.object_list
        return int(rows.order_by().values("pk")[:MOST_COUNTED].count())


class RoleAdmin(admin.ModelAdmin[Row]):
    """Read-only unless `writer` names a role. `group` is the path from a row to its job group."""

    group: ClassVar[str | None] = None
    reader: ClassVar[Role | None] = None  # If set, viewing needs this role in every group.
    writer: ClassVar[Role | None] = None
    audit_subject: ClassVar[str] = "the {kind} {row}"  # What the audit trail calls a row.
    object_history_template = "admin/audit_trail.html"
    list_per_page = 50
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER

    def get_queryset(self, request: HttpRequest) -> QuerySet[Row]:
        rows = super().get_queryset(request)
        return actor_of(request).visible(rows, self.group) if self.group else rows

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest) -> bool:
        """Django lets an address filter by any column, which could spell out a hidden value."""
        filters = [getattr(each, "parameter_name", each) for each in self.list_filter]
        return lookup.split("__")[0] in filters and super().lookup_allowed(lookup, value, request)

    def has_role(self, request: HttpRequest, role: Role | None) -> bool:
        """If rows have groups, the role in any one will do: the operation checks each row's own."""
        actor = actor_of(request)
        scopes = [scope for _, scope in actor.grants] if self.group else [""]
        return role is not None and any(actor.may(role, scope) for scope in scopes)

    def has_view_permission(self, request: HttpRequest, obj: Row | None = None) -> bool:
        actor = actor_of(request)
        return actor.may(self.reader) if self.reader else bool(actor.grants)

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_operate_permission(self, request: HttpRequest) -> bool:
        return self.has_role(request, Role.OPERATOR)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.has_role(request, self.writer)

    def has_change_permission(self, request: HttpRequest, obj: Row | None = None) -> bool:
        return self.has_role(request, self.writer)

    def has_delete_permission(self, request: HttpRequest, obj: Row | None = None) -> bool:
        return self.has_role(request, self.writer)

    def remove(self, actor: Actor, rows: Sequence[Row]) -> object:
        raise Forbidden("these can't be deleted")

    def delete_model(self, request: HttpRequest, obj: Row) -> None:
        self.remove(actor_of(request), [obj])

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Row]) -> None:
        self.remove(actor_of(request), list(queryset))

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Lists no dependent rows: nothing cascades, and the operation refuses a row in use."""
        return [str(row) for row in objs], {self.opts.verbose_name_plural: len(objs)}, set(), []

    def changelist_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        return _showing_refusals(super().changelist_view, request, *args, **kwargs)

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        return _showing_refusals(super().changeform_view, request, *args, **kwargs)

    def delete_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        return _showing_refusals(super().delete_view, request, *args, **kwargs)

    def audit_trail(self, actor: Actor, row: Row) -> QuerySet[AuditEntry]:
        subject = self.audit_subject.format(row=row, kind=self.opts.verbose_name)
        return entries_for(actor).filter(subject=subject)

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        """Shows the audit trail. Django's own log knows only of changes made in the admin."""
        actor, row = actor_of(request), self.get_object(request, unquote(object_id))
        entries = list(self.audit_trail(actor, row)[: self.list_per_page]) if row else []
        changes = [(e, "\n".join(difference(e.before, e.after))) for e in as_shown(actor, entries)]
        return super().history_view(request, object_id, {"changes": changes})

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        """Django would log a deletion that may yet be refused. The audit trail records it."""
        return []


def _showing_refusals(
    view: Callable[..., Any], request: HttpRequest, *args: Any, **kwargs: Any
) -> Any:
    try:
        return view(request, *args, **kwargs)
    except Forbidden as refusal:
        raise PermissionDenied(str(refusal)) from None
    except Refusal as refusal:
        messages.error(request, as_sentence(capfirst(str(refusal))))
        return HttpResponseRedirect(request.get_full_path())
