"""The forms for running a job with params, and for a backfill."""

from datetime import timedelta

from django import forms
from django.http import HttpResponse
from django.urls import reverse
from django.utils.timezone import localtime

from jobs.engine.pauses import bring_up_to_date
from jobs.exceptions import Refusal
from jobs.models import Job, Role
from jobs.operations import running
from jobs.pages.context import Context, form_page
from jobs.pages.editor.notations import Pairs
from jobs.pages.forms import moment_field
from jobs.schedules.words import counted
from jobs.templatetags.components import job_url

PARAMS = Pairs(of_text=False)


class ParamsForm(forms.Form):
    params = forms.CharField(
        required=False,
        widget=forms.Textarea({"rows": 6, "class": "code", "placeholder": "name: value"}),
        help_text="One to a line, as name: value. They go on top of the job's, for this run only.",
    )


class BackfillForm(forms.Form):
    start = moment_field(label="From")
    end = moment_field(label="To")
    again = forms.BooleanField(required=False, label="Also repeat the slots that succeeded")


@form_page
def run_with_params(context: Context, group: str, name: str) -> HttpResponse:
    job = context.job(group, name)
    context.actor.require(Role.OPERATOR, [group])
    # A param that is masked for this user is left out of the form, so it keeps the job's value.
    own = {} if job.fault else job.spec.params
    shown = context.actor.shown(own, group)
    params = {key: value for key, value in own.items() if shown[key] == value}
    form = ParamsForm(context.posted, initial={"params": PARAMS.show(params)})
    if form.is_valid():
        try:
            [run] = running.run_now(context.actor, [job], PARAMS.read(form.cleaned_data["params"]))
            return context.done(f"Started {job}.", reverse("run", args=[run.pk]))
        except (ValueError, Refusal) as refusal:
            form.add_error("params", str(refusal))
    return context.show(
        "jobs/manual_run.html",
        job=job,
        form=form,
        verb="Run now",
        about="It starts at once, even if the job is paused.",
    )


def _range_to_backfill(context: Context, job: Job) -> dict[str, object]:
    """That of the row of the history that it was opened from, or else the last day."""
    asked = context.query.get("run", "")
    run = job.runs.filter(pk=asked[:18]).first() if asked.isascii() and asked.isdigit() else None
    if not run:
        return {"start": context.now - timedelta(1), "end": context.now}
    bring_up_to_date([run])
    # The form has whole seconds. Rounding outwards adds no slot, as they are a second apart.
    end = (run.last_slot or run.scheduled_for) + timedelta(microseconds=999_999)
    return {
        name: f"{localtime(instant):%Y-%m-%dT%H:%M:%S}"
        for name, instant in (("start", run.scheduled_for), ("end", end))
    }


@form_page
def backfill(context: Context, group: str, name: str) -> HttpResponse:
    job = context.job(group, name)
    context.actor.require(Role.OPERATOR, [group])
    form = BackfillForm(context.posted, initial=_range_to_backfill(context, job))
    if form.is_valid():
        try:
            added = running.backfill(context.actor, job, **form.cleaned_data)
            return context.done(f"Added {counted(added, 'run')}.", job_url(job))
        except Refusal as refusal:
            form.add_error("start", str(refusal).removeprefix("start: "))
    return context.show(
        "jobs/manual_run.html",
        job=job,
        form=form,
        verb="Backfill",
        about="Runs every slot of the job's schedule in this range, oldest first, one at a time.",
        question="Run every slot in this range?",
    )
