"""Outputs that go from one run to another: who may ask for them, and which jobs must keep them."""

from collections.abc import Iterable, Iterator, Sequence

from django.db import connection

from jobs.engine.watermarks import names_read
from jobs.exceptions import Forbidden, Invalid, Problem
from jobs.models import Connection, Job, Role
from jobs.operations.access import Actor, role_to_save
from jobs.queries.connections import may_use
from jobs.schedules import AfterTrigger
from jobs.specs.job import JobSpec
from jobs.specs.names import split_job

MARK_READ_OUTPUTS = """
WITH reader AS (SELECT id, unnest(reads) AS name FROM jobs_job WHERE reads IS NOT NULL),
needed AS (
    SELECT id FROM reader WHERE starts_with(name, 'last.')
    UNION SELECT follows_id FROM reader JOIN jobs_trigger ON job_id = reader.id
    WHERE starts_with(name, 'after.') AND follows_id IS NOT NULL),
kept AS (SELECT id FROM jobs_job WHERE needs_outputs)
UPDATE jobs_job SET needs_outputs = NOT needs_outputs
WHERE id = ANY(ARRAY((TABLE needed EXCEPT TABLE kept) UNION (TABLE kept EXCEPT TABLE needed)))
"""


def mark_read_outputs() -> None:
    """Bring `Job.needs_outputs` in line with what refers to them, after any edit."""
    with connection.cursor() as cursor:
        cursor.execute(MARK_READ_OUTPUTS)


def check_readers(
    actor: Actor, specs: Sequence[JobSpec], changed: Sequence[tuple[int, JobSpec]]
) -> None:
    """Only someone who could save a job with a secret or a connection may take its outputs.

    `changed` are those of `specs` that differ from what is stored, each with its position.
    """
    by_key = {spec.key: spec for spec in specs}
    confidential = {spec.key: (n, spec) for n, spec in changed if spec.is_confidential}
    changed_keys = {spec.key for _, spec in changed}
    problems = [*_stored_readers(actor, confidential, by_key)]
    for index, spec in enumerate(specs):
        for position, key in _leaders_read_by(spec):
            if spec.key not in changed_keys and key not in confidential:
                continue
            leader = by_key.get(key) or _stored(key).spec
            if leader.is_confidential and not _may_save(actor, leader):
                message = f"{key} has credentials or an app: only who may save it gets its outputs"
                problems.append(Problem((index, "triggers", position, "after"), message))
    if problems:
        raise Invalid(problems)


def check_holders(actor: Actor, stored: Iterable[Job]) -> None:
    """A follower's runs keep what they were handed, so whoever changes it could get at that."""
    for job in stored:
        if job.deleted_at or not names_read(job.reads, "after") or actor.may(Role.ADMIN):
            continue
        for leader in Job.objects.filter(pk__in=job.triggers.values("follows")):
            if leader.fault or (leader.spec.is_confidential and not _may_save(actor, leader.spec)):
                raise Forbidden(
                    f"{job} takes the outputs of a job with a secret or a connection:"
                    " only who may save that job may change this one"
                )


def _leaders_read_by(spec: JobSpec) -> Iterator[tuple[int, str]]:
    for position, trigger in enumerate(spec.triggers if names_read(spec.reads, "after") else ()):
        if isinstance(trigger, AfterTrigger):
            yield position, trigger.after


def _stored(key: str) -> Job:
    group, name = split_job(key)
    return Job.objects.get(group=group, name=name)


def _may_save(actor: Actor, spec: JobSpec) -> bool:
    used = Connection.objects.filter(name__in=spec.connections)
    return actor.may(role_to_save(spec), spec.group) and all(
        may_use(actor, each, spec.group) for each in used
    )


def _stored_readers(
    actor: Actor, confidential: dict[str, tuple[int, JobSpec]], saved: dict[str, JobSpec]
) -> Iterator[Problem]:
    """A job may not gain a credential behind a follower that someone with less right has made."""
    read = Job.objects.filter(needs_outputs=True) if confidential else ()
    for leader in (job for job in read if str(job) in confidential):
        index, spec = confidential[str(leader)]
        if not leader.fault and _asks_no_more(spec, leader.spec):
            continue
        for job in Job.objects.filter(triggers__follows=leader, reads__isnull=False).distinct():
            if str(job) in saved or job.fault or not names_read(job.reads, "after"):
                continue
            least = Actor("", "", ((role_to_save(job.spec), job.group),))
            if not _may_save(least, spec):
                message = (
                    f"{actor.name_of(job)} takes this job's outputs, which would now be"
                    " confidential: apply the two together, or first remove its after.NAME"
                )
                yield Problem((index,), message)


def _asks_no_more(new: JobSpec, old: JobSpec) -> bool:
    """Whether whoever was allowed the old one's outputs may have the new one's."""
    is_alike = old.is_confidential and new.group == old.group
    return is_alike and (
        role_to_save(old) == Role.ADMIN or (not new.secrets and new.connections <= old.connections)
    )
