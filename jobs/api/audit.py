"""Reading the audit trail."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from ninja import Query, Router, Schema
from pydantic import Field

from jobs.api.paging import Page, Paging, page_of
from jobs.api.request import ApiRequest
from jobs.models import AuditEntry
from jobs.queries import audit

router = Router(tags=["Secrets, tokens and the audit trail"])


class AuditFilters(Paging):
    job: str = Field("", max_length=500, description="group/name. It may have been deleted.")
    actor: str = Field("", max_length=500, description="A user's name, or `token NAME`.")


class AuditRow(Schema):
    id: int
    at: datetime
    actor: str
    interface: str
    verb: str
    subject: str
    job: str | None
    before: Any
    after: Any

    @staticmethod
    def resolve_job(entry: AuditEntry) -> str | None:
        return str(entry.job) if entry.job else None


@router.get("audit", response=Page[AuditRow])
def list_audit_entries(request: ApiRequest, filters: Query[AuditFilters]) -> dict[str, Any]:
    """Who changed or ran what, and through which interface, newest first."""

    def shown(entries: Sequence[AuditEntry]) -> Sequence[AuditEntry]:
        return audit.as_shown(request.auth, entries)

    entries = audit.entries_for(request.auth, filters.job, filters.actor)
    return page_of(entries, filters, ["-id"], shown)
