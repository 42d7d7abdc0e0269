"""A job's numbered versions, and what each changed."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from typing_extensions import TypedDict

from jobs.exceptions import NotFound
from jobs.models import Job, JobVersion
from jobs.operations.access import Actor
from jobs.operations.saving import verb_for
from jobs.specs.names import group_in

LARGEST_NUMBER = 2**31 - 1


class VersionRow(TypedDict):
    version: int
    current: bool
    at: datetime
    actor: str
    interface: str
    change: str  # created, changed or deleted.
    settings: list[str]  # Those that differ from the version before, if that is kept.
    restores: int | None  # The version that it was a rollback to.
    summary: str  # Those three, in words.


def find_version(job: Job, number: int) -> JobVersion:
    if version := job.versions.filter(number=number).first():
        return version
    if 1 <= number <= job.version:
        raise NotFound(f"version {number} of {job} is not kept")
    raise NotFound(f"{job} has no version {number}: its latest is {job.version}")


def shown_definition(actor: Actor, version: JobVersion | None) -> dict[str, Any] | None:
    """Credentials are for who may edit both the job's group and the one that it was in then."""
    if not (version and version.definition):
        return None
    in_its_day = actor.shown(version.definition, group_in(version.definition))
    shown: dict[str, Any] = actor.shown(in_its_day, version.job.group)
    return shown


def version_before(version: JobVersion) -> JobVersion | None:
    return version.job.versions.filter(number__lt=version.number).first()


def version_rows(versions: Sequence[JobVersion]) -> list[VersionRow]:
    """They are of one job. A row has nothing that a viewer may not see."""
    definitions = {0: None} | {version.number: version.definition for version in versions}
    if missing := {version.number - 1 for version in versions} - definitions.keys():
        earlier = versions[0].job.versions.filter(number__in=missing)
        definitions |= dict(earlier.values_list("number", "definition"))
    return [_row(each, definitions.get(each.number - 1, each.definition)) for each in versions]


def _row(version: JobVersion, before: dict[str, Any] | None) -> VersionRow:
    after, restores = version.definition, version.restores
    change = "deleted" if after is None else "created" if before is None else "changed"
    settings = _differing(before, after) if before and after else []
    summary = f"{change} {', '.join(settings)}".strip()
    return VersionRow(
        version=version.number,
        current=version.number == version.job.version,
        at=version.at,
        actor=version.actor,
        interface=version.interface,
        change=change,
        settings=settings,
        restores=restores,
        summary=f"rolled back to version {restores}" if restores else summary,
    )


def _differing(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    keys = sorted(before.keys() | after.keys())
    return [key for key in keys if verb_for([before.get(key)], [after.get(key)]) != "unchanged"]
