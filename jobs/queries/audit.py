"""Reading the audit trail."""

from collections.abc import Sequence

from django.db.models import QuerySet

from jobs.models import AuditEntry, Job, Role
from jobs.operations.access import Actor
from jobs.specs.credentials import hidden
from jobs.specs.names import split_job


def entries_for(actor: Actor, job: str = "", by: str = "") -> QuerySet[AuditEntry]:
    """The entries that the actor may view. Those about no job need a role for every group."""
    entries = actor.visible(AuditEntry.objects.all(), "job__group")
    if job:
        group, name = split_job(job)
        ids = Job.with_deleted.filter(group=group, name=name).values_list("pk", flat=True)
        entries = entries.filter(job__in=list(ids))
    return (entries.filter(actor=by) if by else entries).prefetch_related("job")


def as_shown(actor: Actor, entries: Sequence[AuditEntry]) -> Sequence[AuditEntry]:
    """The entries with credentials masked for this actor. Never save them afterwards.

    A job may have been moved, so the actor must be able to edit its former group too.
    """
    for entry in entries:
        for side in ("before", "after"):
            value = getattr(entry, side)
            if entry.job:
                was_in = value.get("group") if isinstance(value, dict) else None
                value = actor.shown(value, was_in) if isinstance(was_in, str) else value
                setattr(entry, side, actor.shown(value, entry.job.group))
            elif not actor.may(Role.ADMIN):
                setattr(entry, side, hidden(value))
    return entries
