"""A job's versions: their list, the comparison of any two, and the button that rolls back."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from django import forms
from django.contrib import messages
from django.core.exceptions import BadRequest
from django.http import HttpResponse
from django.utils.text import capfirst

from jobs.api.paging import Paging, page_of
from jobs.exceptions import NotFound, as_sentence
from jobs.jobfile.writing import difference, in_order, to_yaml
from jobs.models import Job, JobVersion, Role
from jobs.operations import rollback
from jobs.operations.access import Actor
from jobs.pages.context import Context, action, page
from jobs.queries.versions import (
    LARGEST_NUMBER,
    find_version,
    shown_definition,
    version_before,
    version_rows,
)
from jobs.templatetags.components import job_url

PAGE_SIZE = 50
ON_A_JOBS_PAGE = 5

number_field = partial(forms.IntegerField, min_value=1, max_value=LARGEST_NUMBER)


class ComparisonForm(forms.Form):
    version = number_field(required=False)
    against = number_field(required=False)
    cursor = forms.CharField(required=False, max_length=4000)


class RollbackForm(forms.Form):
    to = number_field()
    current = number_field()


class Listed(NamedTuple):
    version: JobVersion
    words: str
    may_roll_back: bool


class Comparison:
    """By default, of the latest version against the one before it."""

    def __init__(self, actor: Actor, job: Job, number: int | None, against: int | None) -> None:
        self.new = find_version(job, number or job.version)
        self.old = find_version(job, against) if against else version_before(self.new)
        before, after = (shown_definition(actor, each) for each in (self.old, self.new))
        self.lines = difference(before, after)
        self.are_alike = bool(self.old and self.old.definition == self.new.definition)
        self.definition = to_yaml(in_order(after)) if after else ""
        self.sides = _listed(actor, [*{*filter(None, (self.old, self.new))}])


def _listed(actor: Actor, versions: Sequence[JobVersion]) -> list[Listed]:
    return [
        Listed(version, row["summary"], rollback.may_roll_back(actor, version))
        for version, row in zip(versions, version_rows(versions), strict=True)
    ]


def latest_versions(context: Context, job: Job) -> list[Listed]:
    return _listed(context.actor, list(job.versions.all()[:ON_A_JOBS_PAGE]))


@page
def version_list(context: Context, group: str, name: str) -> HttpResponse:
    job = context.job(group, name, include_deleted=True)
    if not (form := ComparisonForm(context.query)).is_valid():
        raise BadRequest(form.errors.as_text())
    number, against, cursor = (form.cleaned_data[field] for field in form.fields)
    paging = Paging(limit=PAGE_SIZE, cursor=cursor)
    found = page_of(job.versions.all(), paging, ["-number"], partial(_listed, context.actor))
    try:
        comparison, missing = Comparison(context.actor, job, number, against), ""
    except NotFound as refusal:
        comparison, missing = None, str(refusal)
    # The two that are compared stay among the choices, so they can come from different pages.
    listed = [*found["items"], *(comparison.sides if comparison else ())]
    choices = {each.version.number: each for each in listed}
    return context.show(
        "jobs/versions/page.html",
        job=job,
        versions=found["items"],
        older=found["next"],
        choices=[choices[number] for number in sorted(choices, reverse=True)],
        comparison=comparison,
        missing=missing,
    )


@action
def roll_back(context: Context, group: str, name: str) -> HttpResponse:
    job = context.job(group, name, include_deleted=True)
    context.actor.require(Role.EDITOR, [group])
    if not (form := RollbackForm(context.posted)).is_valid():
        raise BadRequest(form.errors.as_text())
    asked = form.cleaned_data
    done = rollback.roll_back(context.actor, job, asked["to"], seen=asked["current"])
    for warning in done.warnings:
        messages.warning(context.request, as_sentence(capfirst(warning)))
    return context.done(done.sentence(), job_url(done.job))
