"""The audit trail, on its own page and on a job's."""

from collections.abc import Sequence

from django.http import HttpResponse

from jobs.jobfile.writing import difference
from jobs.models import AuditEntry
from jobs.pages.context import Context, page
from jobs.queries import audit

PAGE_SIZE = 50
ON_A_JOBS_PAGE = 5
Changes = list[tuple[AuditEntry, list[str]]]  # Each entry, with the lines of its diff.


def _with_differences(context: Context, entries: Sequence[AuditEntry]) -> Changes:
    return [(e, difference(e.before, e.after)) for e in audit.as_shown(context.actor, entries)]


def latest_changes(context: Context, job: str) -> Changes:
    return _with_differences(context, list(audit.entries_for(context.actor, job)[:ON_A_JOBS_PAGE]))


@page
def audit_trail(context: Context) -> HttpResponse:
    job, by = (context.query.get(name, "").strip() for name in ("job", "by"))
    entries = audit.entries_for(context.actor, job, by)
    if (before := context.query.get("before", "")[:18]).isdecimal():
        entries = entries.filter(pk__lt=int(before))
    found = list(entries[: PAGE_SIZE + 1])
    older = found[-2].pk if len(found) > PAGE_SIZE else None
    return context.show(
        "audit/page.html", changes=_with_differences(context, found[:PAGE_SIZE]), older=older
    )
