"""The runs that a restore holds, and releasing or dropping them."""

from django import forms
from django.http import HttpResponse
from django.utils.text import capfirst

from jobs.exceptions import Conflict, Invalid, Problem, Refusal
from jobs.models import Role
from jobs.operations import holds
from jobs.pages.context import Context, action, page
from jobs.pages.forms import moment_field
from jobs.pages.names import name_input
from jobs.queries.held import KINDS, by_job, dropped, held_runs, kind_of, released
from jobs.schedules.words import counted
from jobs.specs.held import HeldFilter

MOST_JOBS, MOST_RUNS = 200, 100
CONSEQUENCES = {
    "release": "Any that ran after the backup runs a second time, with the same Idempotency-Key.",
    "drop": "They end as cancelled. Each can still be retried from the history.",
}


class FilterForm(forms.Form):
    job = forms.CharField(required=False, max_length=500, widget=name_input("jobs", "Any"))
    group = forms.CharField(required=False, widget=name_input("groups", "Any"))
    kind = forms.ChoiceField(
        required=False,
        choices=[("", "Any"), *((kind, capfirst(kind)) for kind in dict.fromkeys(KINDS.values()))],
    )
    since = moment_field(required=False, label="From")
    until = moment_field(required=False, label="To")

    def wanted(self, runs: list[int]) -> HeldFilter:
        if not self.is_valid():
            raise Invalid(Problem((name,), str(said[0])) for name, said in self.errors.items())
        given = {name: value for name, value in self.cleaned_data.items() if value}
        jobs = [given.pop("job")] if "job" in given else []
        return HeldFilter.parse(given | {"jobs": jobs, "runs": runs})


@page
def held(context: Context) -> HttpResponse:
    filters, fault = FilterForm(context.query), ""
    try:
        runs = held_runs(context.actor, filters.wanted([]))
    except Refusal as refusal:
        runs, fault = held_runs(context.actor).none(), str(refusal)
    groups = runs.values_list("job__group", flat=True).distinct()
    oldest = runs.defer("output").prefetch_related("job", "task").order_by("due_at", "pk")
    return context.show(
        "runs/held.html",
        filters=filters,
        fault=fault,
        count=runs.count(),
        may_decide=all(context.actor.may(Role.OPERATOR, group) for group in groups),
        jobs=by_job(runs, MOST_JOBS),
        most_jobs=MOST_JOBS,
        runs=[(run, kind_of(run.cause)) for run in oldest[:MOST_RUNS]],
    )


@action
def decide(context: Context, verb: str) -> HttpResponse:
    """The filters are in the address. A button for one run posts its number."""
    context.actor.require_somewhere(Role.OPERATOR)
    wanted = FilterForm(context.query).wanted(context.ids("run"))
    if not (count := held_runs(context.actor, wanted).count()):
        raise Conflict("no such run is held any longer")
    with context.confirming() as confirm:
        if not wanted.runs:
            confirm(f"{capfirst(verb)} {counted(count, 'held run')}?", CONSEQUENCES[verb])
    if context.question:
        return context.back(capfirst(verb))
    if verb == "release":
        return context.done(released(holds.release(context.actor, wanted)))
    return context.done(dropped(holds.drop(context.actor, wanted)))
