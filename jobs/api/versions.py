"""A job's versions: listing, comparing and rolling back."""

from typing import Annotated, Any

from ninja import Query, Router, Schema
from pydantic import Field

from jobs.api.paging import Page, Paging, page_of
from jobs.api.request import JOB_PATH, ApiRequest
from jobs.jobfile.writing import difference, in_order
from jobs.operations.rollback import roll_back
from jobs.queries.jobs import find_job
from jobs.queries.versions import (
    LARGEST_NUMBER,
    VersionRow,
    find_version,
    shown_definition,
    version_before,
    version_rows,
)
from jobs.specs.strict import Strict

router = Router(tags=["Jobs"])

Number = Annotated[int, Field(ge=1, le=LARGEST_NUMBER)]
Difference = Annotated[list[str], Field(description="Lines of YAML, after a +, a - or a space.")]


class Comparison(Schema):
    against: Number | None = Field(None, description="Default: the version before.")


class VersionDetail(VersionRow):
    definition: Annotated[dict[str, Any] | None, Field(description="Null for a deletion.")]
    against: int | None
    difference: Difference


class RollbackRequest(Strict):
    to: Number | None = Field(None, description="Default: the version before the current one.")
    current: Number | None = Field(None, description="If it is at another by now, that is a 409.")
    dry_run: bool = False


class RolledBack(Schema):
    job: str = Field(description="Its group/name afterwards: a rollback undoes a rename too.")
    version: int = Field(description="The current one afterwards.")
    restores: int
    changed: bool = Field(description="False if it was already as in that version.")
    difference: Difference
    summary: str
    warnings: list[str]


@router.get(f"{JOB_PATH}/versions", response=Page[VersionRow])
def list_versions(
    request: ApiRequest, group: str, name: str, paging: Query[Paging]
) -> dict[str, Any]:
    """Newest first. The job may have been deleted."""
    job = find_job(request.auth, name, group=group, include_deleted=True)
    return page_of(job.versions.all(), paging, ["-number"], version_rows)


@router.get(f"{JOB_PATH}/versions/{{number}}", response=VersionDetail)
def get_version(
    request: ApiRequest, group: str, name: str, number: Number, comparison: Query[Comparison]
) -> VersionDetail:
    """Its definition, and how that differs from another version's."""
    job = find_job(request.auth, name, group=group, include_deleted=True)
    version = find_version(job, number)
    other = find_version(job, comparison.against) if comparison.against else version_before(version)
    before, after = (shown_definition(request.auth, each) for each in (other, version))
    return VersionDetail(
        **version_rows([version])[0],
        definition=after and in_order(after),
        against=other.number if other else None,
        difference=difference(before, after),
    )


@router.post(f"{JOB_PATH}/rollback", response=RolledBack)
def roll_back_job(
    request: ApiRequest, group: str, name: str, body: RollbackRequest | None = None
) -> RolledBack:
    """Saves an earlier version as a new one, with a save's checks. With `to`, safe to repeat."""
    job = find_job(request.auth, name, group=group, include_deleted=True)
    asked = body or RollbackRequest.parse({})
    # While this waits for another edit, "the version before" could become the one to be undone.
    seen = asked.current or (None if asked.to else job.version)
    done = roll_back(request.auth, job, asked.to, seen=seen, dry_run=asked.dry_run)
    return RolledBack(
        job=str(done.job),
        version=done.job.version,
        restores=done.restores,
        changed=done.is_change,
        difference=difference(done.before, done.job.definition),
        summary=done.sentence(),
        warnings=done.warnings,
    )
