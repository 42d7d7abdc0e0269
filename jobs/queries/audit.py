"""Reading the audit trail."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Q, QuerySet
from typing_extensions import TypedDict

from jobs.engine.sql import database_now
from jobs.models import AuditEntry, Job, Pause, Role
from jobs.operations.access import EVERY_GROUP, Actor
from jobs.queries.words import has_words
from jobs.specs.credentials import hidden
from jobs.specs.names import group_in, split_job

SAVES = ("created", "changed", "deleted")


class AuditRow(TypedDict):
    id: int
    at: datetime
    actor: str
    interface: str
    verb: str
    subject: str
    job: str | None
    before: Any
    after: Any


def entries_for(
    actor: Actor, job: str = "", by: str = "", last: timedelta | None = None
) -> QuerySet[AuditEntry]:
    """The entries that the actor may view. `job` and `by` are whole names."""
    entries = AuditEntry.objects.filter(visible_to(actor))
    if job:
        group, name = split_job(job)
        ids = Job.with_deleted.filter(group=group, name=name).values_list("pk", flat=True)
        entries = entries.filter(job__in=list(ids))
    entries = entries if last is None else entries.filter(at__gte=database_now() - last)
    return (entries.filter(actor=by) if by else entries).prefetch_related("job")


def visible_to(actor: Actor) -> Q:
    """An entry about no job needs a role for every group, unless it is a pause that holds one's."""
    if actor.may(Role.VIEWER):
        return Q()
    groups = [group for _, group in actor.grants]
    pauses = [str(Pause(group=group)) for group in (*groups, EVERY_GROUP)] if groups else []
    return Q(job__group__in=groups) | Q(job=None, subject__in=pauses)


def about(words: str) -> Q:
    """Never what changed, which may hold a credential that is hidden from the reader."""
    return has_words(words, "subject", "verb", "actor", "job__group", "job__name")


def as_shown(actor: Actor, entries: Sequence[AuditEntry]) -> Sequence[AuditEntry]:
    """The entries with credentials masked for this actor. Never save them afterwards.

    A job may have been moved, so the actor must be able to edit its former group too.
    """
    for entry in entries:
        for side in ("before", "after"):
            value = getattr(entry, side)
            if entry.job:
                if isinstance(value, dict) and entry.verb in SAVES:
                    value = actor.shown(value, group_in(value))
                setattr(entry, side, actor.shown(value, entry.job.group))
            elif not actor.may(Role.ADMIN):
                setattr(entry, side, hidden(value))
    return entries


def audit_rows(actor: Actor, entries: Sequence[AuditEntry]) -> list[AuditRow]:
    return [
        AuditRow(
            id=entry.pk,
            at=entry.at,
            actor=entry.actor,
            interface=entry.interface,
            verb=entry.verb,
            subject=entry.subject,
            job=str(entry.job) if entry.job else None,
            before=entry.before,
            after=entry.after,
        )
        for entry in as_shown(actor, entries)
    ]
