"""The job's editor, and the fragments that it asks for as one types."""

from secrets import token_hex

from django.core.exceptions import BadRequest
from django.http import HttpResponse
from django.shortcuts import get_object_or_404

from jobs.exceptions import Forbidden
from jobs.models import Job, Role, Trigger
from jobs.operations.saving import role_to_change
from jobs.pages.context import Context, action, edit_page, form_page, page
from jobs.pages.editor.job_form import TRIGGER_KEY, JobForm, new_trigger
from jobs.pages.editor.trigger_form import TriggerForm
from jobs.pages.names import warn_of_unknown
from jobs.specs.names import split_job
from jobs.templatetags.components import job_url


@form_page
def create(context: Context) -> HttpResponse:
    if not (groups := [group for role, group in context.actor.grants if role >= Role.EDITOR]):
        raise Forbidden("this needs the editor role")
    start = {
        "group": context.query.get("group") or min(groups) or None,
        "triggers": [new_trigger()],
    }
    if key := context.query.get("copy"):
        original = context.job(*split_job(key))
        context.actor.require(role_to_change(original), [original.group])
        start = original.definition | {"name": f"{original.name}-copy"}
    return _edit(context, JobForm(context.actor, start, context.posted))


@edit_page
def edit(context: Context, group: str, name: str) -> HttpResponse:
    jobs = context.actor.visible(Job.with_deleted.all())
    if context.posted is None:
        job = context.job(group, name)
    else:  # By its id, as someone may have renamed or deleted it since the form was opened.
        job = get_object_or_404(jobs, pk__in=context.ids("id"))
    context.actor.require(role_to_change(job), [job.group])
    form = JobForm(context.actor, job.definition, context.posted, None if job.deleted_at else job)
    if job.deleted_at:
        return context.show("jobs/editor/page.html", form=form, was_deleted=True)
    return _edit(context, form)


def _edit(context: Context, form: JobForm) -> HttpResponse:
    if context.posted is not None and (job := form.save()):
        warn_of_unknown(context, job.definition)
        return context.done(f"Saved {job}.", job_url(job))
    return context.show("jobs/editor/page.html", form=form)


@page
def add_trigger(context: Context) -> HttpResponse:
    trigger = TriggerForm(f"n{token_hex(4)}", new_trigger(), None)
    return context.show("jobs/editor/trigger.html", trigger=trigger, is_added=True)


@action
def preview(context: Context, key: str) -> HttpResponse:
    if not TRIGGER_KEY.fullmatch(key):
        raise BadRequest("that is not a trigger of this form")
    saved = context.actor.visible(Trigger.objects.filter(job__in=context.ids("id")), "job__group")
    trigger = saved.filter(position=int(key)).first() if key.isdigit() else None
    form = TriggerForm(key, trigger.definition if trigger else {}, context.posted, trigger)
    return context.show("jobs/editor/trigger_preview.html", preview=form.preview(context.now))
