"""The audit trail, on its own page and on a job's."""

from collections.abc import Sequence

from django.http import HttpResponse

from jobs import trail
from jobs.jobfile.writing import difference
from jobs.models import AuditEntry
from jobs.pages.visits import Visit, page

PAGE_SIZE = 50
ON_A_JOBS_PAGE = 5
Told = list[tuple[AuditEntry, list[str]]]


def _told(visit: Visit, entries: Sequence[AuditEntry]) -> Told:
    return [(e, difference(e.before, e.after)) for e in trail.as_shown(visit.actor, entries)]


def latest_changes(visit: Visit, job: str) -> Told:
    return _told(visit, list(trail.entries_for(visit.actor, job)[:ON_A_JOBS_PAGE]))


@page
def audit_trail(visit: Visit) -> HttpResponse:
    job, by = (visit.query.get(name, "").strip() for name in ("job", "by"))
    entries = trail.entries_for(visit.actor, job, by)
    if (before := visit.query.get("before", "")[:18]).isdecimal():
        entries = entries.filter(pk__lt=int(before))
    found = list(entries[: PAGE_SIZE + 1])
    older = found[-2].pk if len(found) > PAGE_SIZE else None
    return visit.show("audit/page.html", changes=_told(visit, found[:PAGE_SIZE]), older=older)
