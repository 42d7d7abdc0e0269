"""A pause or resume made by hand is not in a job's definition, and an export must still show it."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Q

from jobs.engine.sql import update_each
from jobs.models import Job, Trigger
from jobs.operations.numbering import amend_versions
from jobs.specs.job import JobSpec

BY_HAND = Q(paused=True) ^ Q(definition__has_key="paused")


def with_manual_pauses(among: Q | None = None) -> list[Job]:
    """The jobs where a pause or resume by hand, of the job or a trigger, overrides the definition.

    Each one's `definition` is changed, in memory only, to say what is really paused.
    """
    chosen = Job.objects.filter(among or Q())
    by_hand = Trigger.objects.filter(BY_HAND, job__in=chosen)
    triggers = list(by_hand.values_list("job_id", "position", "paused"))
    jobs = chosen.filter(BY_HAND | Q(pk__in={job_id for job_id, _, _ in triggers})).in_bulk()
    for job in jobs.values():
        _write(job.definition, job.paused)
    for job_id, position, paused in triggers:
        _write(jobs[job_id].definition["triggers"][position], paused)
    return list(jobs.values())


def _write(definition: dict[str, Any], paused: bool) -> None:
    definition.pop("paused", None)
    if paused:
        definition["paused"] = True


def adopt(specs: Sequence[JobSpec]) -> None:
    """Store a pause made by hand in the definition, where the spec now says the same.

    Applying an export then reports no change, and a later file that drops `paused` resumes the job.
    """
    wanted = {spec.key: spec.definition for spec in specs}
    standing = with_manual_pauses(Q(group__in={spec.group for spec in specs}))
    agreed = {job.pk: job for job in standing if wanted.get(str(job)) == job.definition}
    triggers = list(Trigger.objects.filter(BY_HAND, job__in=agreed))
    for trigger in triggers:
        _write(trigger.definition, trigger.paused)
    update_each([*agreed.values()], "definition")
    amend_versions(agreed.values())
    update_each(triggers, "definition")
