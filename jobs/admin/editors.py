"""Embeds the dashboard's editors in the admin's change form, so both offer the same fields."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, ClassVar, Protocol

from django import forms
from django.http import HttpRequest, QueryDict

from jobs.admin.base import RoleAdmin, Row, actor_of
from jobs.operations.access import Actor
from jobs.operations.reschedule import editing


class Editor(Protocol):
    def save(self) -> Any:
        """The saved row, or None if it was refused."""


class EditorAdmin(RoleAdmin[Row]):
    change_form_template = "admin/editor.html"
    editor_template: ClassVar[str]
    editor_form: Callable[[Actor, QueryDict | None, Row | None], Editor]

    def editor(self, actor: Actor, posted: QueryDict | None, row: Row | None) -> Editor:
        """Overridden for a form that takes other arguments."""
        return self.editor_form(actor, posted, row)

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        """Under the edit lock, so that nobody saves between the editor's check and its save."""
        with editing() if request.method == "POST" else nullcontext():
            return super().changeform_view(request, *args, **kwargs)

    def get_fields(self, request: HttpRequest, obj: Row | None = None) -> Any:
        return [] if self.has_change_permission(request, obj) else ["definition"]

    def get_form(
        self, request: HttpRequest, obj: Row | None = None, change: bool = False, **kwargs: Any
    ) -> Any:
        posted = request.POST if request.method == "POST" else None
        built = self.editor(actor_of(request), posted, obj)

        class Form(forms.ModelForm):  # type: ignore[type-arg]
            editor, editor_template = built, self.editor_template

            class Meta:
                model, fields = self.model, ()

            def _post_clean(self) -> None:
                """Saves while validating, because only the operation knows every rule."""
                if saved := built.save():
                    self.instance = saved
                else:
                    self.add_error(None, "Nothing was saved.")

        return Form

    def save_model(self, request: HttpRequest, obj: Row, form: Any, change: bool) -> None:
        """Does nothing: the form saved the row while validating it."""


class SpecAdmin(EditorAdmin[Row]):
    editor_template = "parts/spec_form.html"

    def get_fields(self, request: HttpRequest, obj: Row | None = None) -> Any:
        return [] if self.has_change_permission(request, obj) else self.list_display
