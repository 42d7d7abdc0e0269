"""Apps: their list, their editor, and reloading one."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from jobs.models import App, Role
from jobs.operations.apps import delete_apps, reload_apps
from jobs.pages.app_form import AppForm
from jobs.pages.context import Context, action, edit_page, page
from jobs.pages.names import warn_of_unknown
from jobs.queries.apps import app_rows, jobs_in_app, visible_apps

MOST_JOBS = 20


@page
def app_list(context: Context) -> HttpResponse:
    actor, apps = context.actor, list(visible_apps(context.actor))
    rows = [
        {**row, "pk": app.pk, "may_reload": actor.may(Role.OPERATOR, app.group)}
        for app, row in zip(apps, app_rows(actor, apps), strict=True)
    ]
    return context.show("apps/list.html", apps=rows, is_admin=actor.may(Role.ADMIN))


@edit_page
def edit(context: Context, pk: int | None = None) -> HttpResponse:
    context.actor.require(Role.ADMIN)
    app = context.edited(App.objects.all(), pk)
    form = AppForm(context.actor, context.posted, app)
    if saved := form.save():
        warn_of_unknown(context, {"labels": form.cleaned_data["labels"]})
        return context.done(f"Saved the app {saved}.", reverse("apps"))
    jobs = jobs_in_app(app.name)[:MOST_JOBS] if app else ()
    return context.show("apps/edit.html", form=form, app=app, jobs=jobs)


@action
def reload(context: Context) -> HttpResponse:
    app = get_object_or_404(visible_apps(context.actor), pk__in=context.ids("app")[:1])
    reload_apps(context.actor, [app])
    return context.done(f"Reloaded {app}: its next runs get new workers.")


@action
def delete(context: Context) -> HttpResponse:
    delete_apps(context.actor, list(App.objects.filter(pk__in=context.ids("app"))))
    return context.done("Deleted the app.")
