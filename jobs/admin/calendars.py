"""Calendars in the admin."""

from collections.abc import Sequence

from django.contrib import admin

from jobs.admin.editors import EditorAdmin
from jobs.models import Calendar, Role
from jobs.operations.access import Actor
from jobs.operations.calendars import delete_calendars
from jobs.pages.editor.calendar_form import CalendarForm


@admin.register(Calendar)
class CalendarAdmin(EditorAdmin[Calendar]):
    writer = Role.EDITOR
    editor_template = "calendars/editor.html"
    search_fields = ("name",)
    editor_form = CalendarForm

    def remove(self, actor: Actor, rows: Sequence[Calendar]) -> None:
        delete_calendars(actor, rows)
