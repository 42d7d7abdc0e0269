"""Connections in the admin."""

from collections.abc import Sequence

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from jobs.admin.base import actor_of
from jobs.admin.editors import SpecAdmin
from jobs.models import Connection, Role
from jobs.operations.access import Actor
from jobs.operations.connections import delete_connections
from jobs.operations.try_connection import try_connection
from jobs.pages.connection_form import ConnectionForm


@admin.register(Connection)
class ConnectionAdmin(SpecAdmin[Connection]):
    audit_subject = "the connection {row}"
    editor_template = "connections/editor.html"
    reader = writer = Role.ADMIN
    list_display = ("name",)
    search_fields = ("name",)
    actions = ("send_test",)
    editor_form = ConnectionForm

    def remove(self, actor: Actor, rows: Sequence[Connection]) -> None:
        delete_connections(actor, rows)

    @admin.action(description="Test from a node", permissions=["change"])
    def send_test(self, request: HttpRequest, connections: QuerySet[Connection]) -> None:
        for connection in connections:
            try_connection(actor_of(request), connection)
        self.message_user(request, "A node will make the call. See Tasks for its outcome.")
