"""The audit trail, on its own page and on a job's."""

from collections.abc import Sequence
from functools import partial

from django import forms
from django.http import HttpResponse

from jobs.api.paging import Paging, page_of
from jobs.jobfile.writing import difference
from jobs.models import AuditEntry
from jobs.pages.context import Context, page
from jobs.pages.forms import Period
from jobs.pages.names import name_input
from jobs.queries import audit
from jobs.queries.jobs import job_with_key
from jobs.queries.names import Names
from jobs.queries.words import has_words

PAGE_SIZE = 50
ON_A_JOBS_PAGE = 5
Changes = list[tuple[AuditEntry, list[str]]]  # Each entry, with the lines of its diff.


class FilterForm(forms.Form):
    job = forms.CharField(
        label="Job or subject",
        required=False,
        widget=name_input("jobs", "Part of a name", is_part=True),
    )
    by = forms.CharField(
        required=False, widget=name_input("users", "A user or token", is_part=True)
    )
    last = Period()
    cursor = forms.CharField(required=False, max_length=4000)


def _with_differences(context: Context, entries: Sequence[AuditEntry]) -> Changes:
    return [(e, difference(e.before, e.after)) for e in audit.as_shown(context.actor, entries)]


def latest_changes(context: Context, job: str) -> Changes:
    return _with_differences(context, list(audit.entries_for(context.actor, job)[:ON_A_JOBS_PAGE]))


@page
def audit_trail(context: Context) -> HttpResponse:
    filters = FilterForm(context.query)
    if not filters.is_valid():
        return context.show("audit/page.html", filters=filters)
    job, by, last, cursor = (filters.cleaned_data[name] for name in filters.fields)
    # A whole name means that one alone. Anything else is taken as part of a name.
    is_job = bool(job_with_key(context.actor, job))
    is_user = bool(by) and by in Names(context.actor).every("users")
    entries = audit.entries_for(context.actor, job if is_job else "", by if is_user else "", last)
    words = audit.about("" if is_job else job) & has_words("" if is_user else by, "actor")
    paging = Paging(limit=PAGE_SIZE, cursor=cursor)
    found = page_of(entries, paging, ["-id"], partial(_with_differences, context), words)
    return context.show(
        "audit/page.html",
        filters=filters,
        changes=found["items"],
        older=found["next"],
        stopped_early=found["next"] and len(found["items"]) < PAGE_SIZE,
    )
