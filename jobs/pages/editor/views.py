"""The job's editor, and the fragments that it asks for as one types."""

from functools import cache
from secrets import token_hex
from zoneinfo import available_timezones

from django.core.exceptions import BadRequest
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.utils.html import format_html_join

from jobs.models import Calendar, Job, Pool, Role, Trigger
from jobs.names import split_job
from jobs.operations.saving import role_to_save
from jobs.pages.editor.job_form import TRIGGER_KEY, JobForm, new_trigger
from jobs.pages.editor.trigger_form import TriggerForm
from jobs.pages.visits import Visit, action, form_page, page
from jobs.problems import Forbidden
from jobs.templatetags.components import job_url

MOST_SUGGESTED = 500


@form_page
def create(visit: Visit) -> HttpResponse:
    if not (groups := [group for role, group in visit.actor.grants if role >= Role.EDITOR]):
        raise Forbidden("this needs the editor role")
    start = {"group": visit.query.get("group") or min(groups) or None, "triggers": [new_trigger()]}
    if key := visit.query.get("copy"):
        original = visit.job(*split_job(key))
        visit.actor.require(role_to_save(original.spec), [original.group])
        start = original.definition | {"name": f"{original.name}-copy"}
    return _edit(visit, JobForm(visit.actor, start, visit.posted))


@form_page
def edit(visit: Visit, group: str, name: str) -> HttpResponse:
    jobs = visit.actor.visible(Job.with_deleted.all())
    if visit.posted is None:
        job = visit.job(group, name)
    else:  # By its id, as someone may have renamed or deleted it since the form was opened.
        job = get_object_or_404(jobs, pk__in=visit.ids("id"))
    visit.actor.require(role_to_save(job.spec), [job.group])
    form = JobForm(visit.actor, job.definition, visit.posted, None if job.deleted_at else job)
    if job.deleted_at:
        return visit.show("jobs/editor/page.html", form=form, was_deleted=True)
    return _edit(visit, form)


def _edit(visit: Visit, form: JobForm) -> HttpResponse:
    if visit.posted is not None and (job := form.save()):
        return visit.done(f"Saved {job}.", job_url(job))
    return visit.show("jobs/editor/page.html", form=form)


@page
def add_trigger(visit: Visit) -> HttpResponse:
    trigger = TriggerForm(f"n{token_hex(4)}", new_trigger(), None)
    return visit.show("jobs/editor/trigger.html", trigger=trigger, is_added=True)


@action
def preview(visit: Visit, key: str) -> HttpResponse:
    if not TRIGGER_KEY.fullmatch(key):
        raise BadRequest("that is not a trigger of this form")
    saved = visit.actor.visible(Trigger.objects.filter(job__in=visit.ids("id")), "job__group")
    trigger = saved.filter(position=int(key)).first() if key.isdigit() else None
    form = TriggerForm(key, trigger.definition if trigger else {}, visit.posted, trigger)
    return visit.show("jobs/editor/outlook.html", outlook=form.outlook(visit.now))


@cache
def _zones() -> list[str]:
    return ["UTC", *sorted(z for z in available_timezones() if "/" in z and "Etc" not in z)]


@page
def suggestions(visit: Visit) -> HttpResponse:
    """The lists that inputs offer."""
    jobs = visit.jobs.values_list("group", "name")
    lists = {
        "zones": _zones(),
        "jobs": map("/".join, jobs[:MOST_SUGGESTED]),
        "groups": visit.jobs.order_by("group").values_list("group", flat=True).distinct(),
        "pools": Pool.objects.values_list("name", flat=True),
        "calendars": Calendar.objects.values_list("name", flat=True),
    }
    options = (
        (name, format_html_join("", '<option value="{}"></option>', zip(values)))
        for name, values in lists.items()
    )
    return HttpResponse(format_html_join("", '<datalist id="{}-list">{}</datalist>', options))
