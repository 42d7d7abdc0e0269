"""Roll a job back: an ordinary save of an earlier version's definition, as a new version."""

from dataclasses import dataclass
from typing import Any

from django.db import transaction

from jobs.exceptions import Conflict, Forbidden, Invalid, NotFound, Unreadable
from jobs.models import Job, JobVersion, Role
from jobs.operations.access import Actor, role_to_save
from jobs.operations.reschedule import editing
from jobs.operations.saving import role_to_change, save_job
from jobs.queries.names import Names
from jobs.queries.versions import find_version
from jobs.specs.names import group_in


@dataclass
class Rollback:
    job: Job  # As it is afterwards, which may be under its former name.
    restores: int
    before: dict[str, Any] | None
    is_change: bool
    is_dry_run: bool
    warnings: list[str]

    def sentence(self) -> str:
        if not self.is_change:
            return f"Nothing changed: {self.job} is already as in version {self.restores}."
        verb = "This would roll" if self.is_dry_run else "Rolled"
        return f"{verb} {self.job} back to version {self.restores}, as version {self.job.version}."


@editing()
def roll_back(
    actor: Actor, job: Job, to: int | None = None, *, seen: int | None = None, dry_run: bool = False
) -> Rollback:
    """With no `to`, to the version before. A deleted job comes back.

    `seen` is the version that the actor took for the current one. A later save is then not undone.
    """
    job = Job.with_deleted.get(pk=job.pk)
    actor.require(Role.EDITOR, [job.group])
    old = _version_before(job) if to is None else find_version(job, to)
    before, latest = None if job.deleted_at else job.definition, job.version
    saved = _save(actor, job, old)
    if is_change := saved.version != latest:
        if seen not in (None, latest):
            raise Conflict(f"{job} has been changed since, and is now at version {latest}")
        saved.versions.filter(number=saved.version).update(restores=old.number)
    warnings = Names(actor).warnings(saved.definition)
    warnings += [saved.file_warning] if is_change and saved.file_warning else []
    if dry_run:
        transaction.set_rollback(True)
    return Rollback(saved, old.number, before, is_change, dry_run, warnings)


def may_roll_back(actor: Actor, version: JobVersion) -> bool:
    """Whether to offer it. Only the save finds out whether all that it names still exists."""
    job = version.job
    return (
        version.number != job.version
        and actor.may(Role.EDITOR if job.deleted_at else role_to_change(job), job.group)
        and not version.fault
        and actor.may(role_to_save(version.spec), version.spec.group)
    )


def _version_before(job: Job) -> JobVersion:
    earlier = job.versions.filter(number__lt=job.version, definition__isnull=False)
    if not (version := earlier.first()):
        raise NotFound(f"{job} has no earlier version")
    return version


def _save(actor: Actor, job: Job, old: JobVersion) -> Job:
    cannot = f"{job} can't go back to version {old.number}"
    if old.definition is None:
        raise Conflict(f"{cannot}, which is its deletion")
    try:
        # Before it is parsed, since what is wrong with it may quote a credential.
        actor.require(Role.EDITOR, [group_in(old.definition)])
        return save_job(actor, old.spec, job)
    except Forbidden as refusal:
        raise Forbidden(f"{cannot}: {refusal}") from None
    except Invalid as invalid:  # The request is sound. What the version names has changed or gone.
        raise Conflict(f"{cannot}: {'; '.join(map(str, invalid.problems))}") from None
    except (Conflict, Unreadable) as refusal:
        raise Conflict(f"{cannot}: {refusal}") from None
