"""Acknowledging trouble, taking that back, and forgetting it once the trouble has ended."""

from collections.abc import Collection
from datetime import datetime

from django.db import transaction

from cluster.attention.findings import Finding, findings
from cluster.attention.items import Survey
from cluster.models import Acknowledgement
from jobs.engine.sql import database_now
from jobs.exceptions import Conflict, NotFound
from jobs.models import AuditEntry, Job, Role
from jobs.operations.access import Actor, audit


def acknowledge(actor: Actor, keys: Collection[str], seen_at: datetime | None = None) -> int:
    """Acknowledge what had happened by `seen_at`, or by now. Gives how many items that was.

    An item that has happened anew since stays, as the person has not seen that.
    """
    now = database_now()
    through, chosen = min(seen_at or now, now), _chosen(Survey(actor, now), keys)
    new = [found for found in chosen if not found.acknowledgement]
    seen = [f for f in new if f.item.is_over or not f.item.at or f.item.at <= through]
    if new and not seen:
        raise Conflict("that has happened again since you saw it")
    rows = [
        Acknowledgement(kind=f.check.kind, subject=f.item.subject, through=through, by=actor.name)
        for f in seen
    ]
    with transaction.atomic():
        Acknowledgement.objects.bulk_create(
            rows,
            update_conflicts=True,
            unique_fields=("kind", "subject"),
            update_fields=("through", "by", "at"),
        )
        audit(_entry(actor, "acknowledged", found) for found in seen)
    return len(chosen) - len(new) + len(seen)


def unacknowledge(actor: Actor, keys: Collection[str]) -> None:
    chosen = _chosen(Survey(actor, database_now()), keys)
    held = {found.acknowledgement.pk: found for found in chosen if found.acknowledgement}
    with transaction.atomic():
        Acknowledgement.objects.filter(pk__in=held).delete()
        audit(_entry(actor, "unacknowledged", found) for found in held.values())


def forget_ended() -> None:
    """The leader's duty. Without it, trouble with no known start could not be seen to come back."""
    survey = Survey(Actor("", "leader"), database_now())
    ended = {(each.kind, each.subject): each.pk for each in survey.acknowledgements}
    for found in findings(survey, {kind for kind, _ in ended}):
        ended.pop((found.check.kind, found.item.subject), None)
    Acknowledgement.objects.filter(pk__in=ended.values(), at__lt=survey.now).delete()


def _chosen(survey: Survey, keys: Collection[str]) -> list[Finding]:
    """Those of the keys that still need attention. Another group's are never found."""
    survey.actor.require_somewhere(Role.OPERATOR)
    current = {f.key: f for f in findings(survey, {key.partition(":")[0] for key in keys})}
    if not (chosen := [current[key] for key in sorted(current.keys() & keys)]):
        raise NotFound("that does not need attention now")
    survey.actor.require(Role.OPERATOR, (found.item.group for found in chosen))
    return chosen


def _entry(actor: Actor, verb: str, found: Finding) -> AuditEntry:
    job = Job(pk=found.item.job_id) if found.item.job_id else None
    return actor.did(verb, f"“{found.item.title}”", job)
