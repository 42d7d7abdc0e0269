"""Reading the audit trail."""

from functools import partial
from typing import Any

from ninja import Query, Router
from pydantic import Field

from jobs.api.paging import Page, Paging, page_of
from jobs.api.request import ApiRequest
from jobs.queries.audit import AuditRow, about, audit_rows, entries_for
from jobs.schedules import Duration

router = Router(tags=["Secrets, tokens and the audit trail"])


class AuditFilters(Paging):
    job: str = Field("", max_length=500, description="group/name. It may have been deleted.")
    actor: str = Field("", max_length=500, description="A user's name, or `token NAME`.")
    q: str = Field("", max_length=200, description="Words in who did what, to what.")
    last: Duration | None = Field(None, description="Made within so long, such as 1h.")


@router.get("audit", response=Page[AuditRow])
def list_audit_entries(request: ApiRequest, filters: Query[AuditFilters]) -> dict[str, Any]:
    """Who changed or ran what, and through which interface, newest first."""
    entries = entries_for(request.auth, filters.job, filters.actor, filters.last)
    return page_of(entries, filters, ["-id"], partial(audit_rows, request.auth), about(filters.q))
