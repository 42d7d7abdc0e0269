"""Connections: their list, their editor, and trying one out."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from jobs.models import Connection, Role
from jobs.operations.connections import delete_connections
from jobs.operations.try_connection import try_connection
from jobs.pages.connection_form import ConnectionForm
from jobs.pages.context import Context, action, edit_page, page
from jobs.pages.names import warn_of_unknown
from jobs.queries.connections import jobs_using, visible_connections

MOST_JOBS = 20
CREDENTIALS = {
    "headers": "Headers",
    "oauth2": "OAuth2",
    "client_cert": "Client certificate",
    "signing_secret": "Signed",
    "proxy": "Proxy",
}


@page
def connection_list(context: Context) -> HttpResponse:
    connections = [
        (connection, [words for key, words in CREDENTIALS.items() if key in connection.definition])
        for connection in visible_connections(context.actor)
    ]
    is_admin = context.actor.may(Role.ADMIN)
    return context.show("connections/list.html", connections=connections, is_admin=is_admin)


@edit_page
def edit(context: Context, pk: int | None = None) -> HttpResponse:
    context.actor.require(Role.ADMIN)
    connection = context.edited(Connection.objects.all(), pk)
    form = ConnectionForm(context.actor, context.posted, connection)
    if saved := form.save():
        warn_of_unknown(context, form.cleaned_data)
        return context.done(f"Saved the connection {saved}.", reverse("connections"))
    jobs = jobs_using([connection.name])[:MOST_JOBS] if connection else ()
    return context.show("connections/edit.html", form=form, connection=connection, jobs=jobs)


@action
def try_it(context: Context) -> HttpResponse:
    context.actor.require(Role.ADMIN)
    connection = get_object_or_404(Connection, pk__in=context.ids("connection")[:1])
    task = try_connection(context.actor, connection, context.request.POST.get("path", ""))
    return context.done(f"A node will call {connection}.", reverse("task", args=[task.pk]))


@action
def delete(context: Context) -> HttpResponse:
    doomed = list(Connection.objects.filter(pk__in=context.ids("connection")))
    delete_connections(context.actor, doomed)
    return context.done("Deleted the connection.")
