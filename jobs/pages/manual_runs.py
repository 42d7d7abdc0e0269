"""The forms for running a job with params, and for a backfill."""

from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.http import HttpResponse, QueryDict
from django.urls import reverse
from django.utils.text import capfirst
from django.utils.timezone import get_current_timezone, localtime

from jobs.engine.pauses import bring_up_to_date
from jobs.exceptions import Conflict, Invalid
from jobs.models import Job, Role
from jobs.operations import running
from jobs.pages.context import Context, form_page
from jobs.pages.editor.notations import ValuePairs
from jobs.pages.forms import moment_field, problems_on
from jobs.schedules.instants import instant_in_words
from jobs.schedules.words import counted, listed
from jobs.specs.labels import labelled
from jobs.templatetags.components import job_url

PARAMS = ValuePairs(keep_spelling=True)


class ParamsForm(forms.Form):
    params = forms.CharField(
        required=False,
        widget=forms.Textarea({"rows": 6, "class": "code", "placeholder": "name: value"}),
        help_text="One to a line, as name: value. They go on top of the job's, for this run only.",
    )

    def __init__(self, posted: QueryDict | None, own: dict[str, Any], needed: list[str]) -> None:
        super().__init__(posted, initial={"params": PARAMS.show(dict.fromkeys(needed, "") | own)})
        self.needed = needed
        if needed:
            field = self.fields["params"]
            field.help_text = f"The job needs {listed(needed)}. {field.help_text}"

    def clean_params(self) -> dict[str, Any]:
        try:
            params: dict[str, Any] = PARAMS.read(self.cleaned_data["params"])
        except ValueError as error:
            raise forms.ValidationError(f"{capfirst(str(error))}.") from None
        if missing := [name for name in self.needed if params.get(name, "") == ""]:
            raise forms.ValidationError(f"Give a value for {listed(missing)}.")
        return params


class BackfillForm(forms.Form):
    start = moment_field(label="From")
    end = moment_field(label="To")
    again = forms.BooleanField(required=False, label="Also repeat the slots that succeeded")


def needed_params(job: Job) -> list[str]:
    """Those that its placeholders use, and for which it has no value of its own."""
    used = (path[0] for _, (source, path) in job.spec.references() if source == "params")
    return [name for name in dict.fromkeys(used) if name not in job.spec.params]


@form_page
def run_with_params(context: Context, group: str, name: str) -> HttpResponse:
    job = context.job(group, name)
    context.actor.require(Role.OPERATOR, [group])
    # A param that is masked for this user is left out of the form, so it keeps the job's value.
    own = {} if job.fault else job.spec.params
    shown = context.actor.shown(own, group)
    params = {key: value for key, value in own.items() if shown[key] == value}
    form = ParamsForm(context.posted, params, [] if job.fault else needed_params(job))
    if form.is_valid():
        try:
            [run] = running.run_now(context.actor, [job], form.cleaned_data["params"])
            return context.done(f"Started {job}.", reverse("run", args=[run.pk]))
        except Invalid as invalid:
            form.add_error("params", [labelled(problem) for problem in invalid.problems])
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
    return {"start": _as_typed(run.scheduled_for), "end": _as_typed(end)}


def _as_typed(instant: datetime) -> str:
    return f"{localtime(instant):%Y-%m-%dT%H:%M:%S}"


@form_page
def backfill(context: Context, group: str, name: str) -> HttpResponse:
    job = context.job(group, name)
    context.actor.require(Role.OPERATOR, [group])
    form = BackfillForm(context.posted, initial=_range_to_backfill(context, job))
    if form.is_valid():
        asked = form.cleaned_data
        if asked["end"] > context.now:  # Or the count would grow while the person reads it.
            asked["end"] = context.now.replace(microsecond=0)
            form.data = form.data.copy()  # type: ignore[attr-defined]
            form.data["end"] = _as_typed(asked["end"])
        with context.confirming() as confirm, problems_on(form):
            if not (added := running.backfill(context.actor, job, **asked)):
                raise Conflict("no slot in this range is left to run")
            confirm(
                f"Add {counted(added, 'run')} of {job}?", _from_to(asked["start"], asked["end"])
            )
            return context.done(f"Added {counted(added, 'run')}.", job_url(job))
    return context.show(
        "jobs/manual_run.html",
        job=job,
        form=form,
        verb="Backfill",
        about="Runs every slot of the job's schedule in this range, oldest first, one at a time.",
    )


def _from_to(start: datetime, end: datetime) -> str:
    zone = str(get_current_timezone())
    return f"From {instant_in_words(start, zone)} to {instant_in_words(end, zone)} ({zone})."
