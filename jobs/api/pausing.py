"""Pausing and resuming a job, a trigger, a group or the cluster."""

from datetime import datetime
from typing import Any

from django.http import HttpResponse
from ninja import Query, Router, Schema
from pydantic import Field

from jobs.api.names import warn_of_unknown
from jobs.api.paging import Page, Paging, page_of
from jobs.api.request import JOB_PATH, ApiRequest
from jobs.api.status import JobStatus, status_of
from jobs.exceptions import NotFound
from jobs.models import Pause, Role
from jobs.operations import pausing
from jobs.operations.access import EVERY_GROUP
from jobs.queries.held import still_held
from jobs.queries.jobs import find_job
from jobs.queries.pauses import still_paused
from jobs.specs.names import Name

router = Router(tags=["Pauses"])


class PauseRow(Schema):
    group: str = Field(description="Empty for the whole cluster.")
    since: datetime
    by: str


class Target(Schema):
    job: str = Field("", max_length=500, description="group/name.")
    group: str = Field("", max_length=200, description="With neither, the cluster.")


class StillPaused(Schema):
    sentence: str = Field(description="Empty if nothing is paused.")


@router.post(f"{JOB_PATH}/pause", response=JobStatus)
def pause_job(request: ApiRequest, group: str, name: str) -> JobStatus:
    """Slots that pass meanwhile never run."""
    return _set_job(request, group, name, True)


@router.post(f"{JOB_PATH}/resume", response=JobStatus)
def resume_job(request: ApiRequest, group: str, name: str) -> JobStatus:
    return _set_job(request, group, name, False)


def _set_job(request: ApiRequest, group: str, name: str, paused: bool) -> JobStatus:
    job = find_job(request.auth, name, group=group)
    pausing.set_jobs_paused(request.auth, [job], paused)
    job.refresh_from_db()
    return status_of(request.auth, job)


@router.post(f"{JOB_PATH}/triggers/{{position}}/pause", response=JobStatus)
def pause_trigger(request: ApiRequest, group: str, name: str, position: int) -> JobStatus:
    """`position` is its place in the job's list of triggers, from 0."""
    return _set_trigger(request, group, name, position, True)


@router.post(f"{JOB_PATH}/triggers/{{position}}/resume", response=JobStatus)
def resume_trigger(request: ApiRequest, group: str, name: str, position: int) -> JobStatus:
    return _set_trigger(request, group, name, position, False)


def _set_trigger(
    request: ApiRequest, group: str, name: str, position: int, paused: bool
) -> JobStatus:
    job = find_job(request.auth, name, group=group)
    if not (triggers := list(job.triggers.filter(position=position))):
        raise NotFound(f"{job} has no trigger at position {position}")
    pausing.set_triggers_paused(request.auth, triggers, paused)
    return status_of(request.auth, job)


@router.post("groups/{group}/pause", response={204: None})
def pause_group(request: ApiRequest, group: Name, response: HttpResponse) -> None:
    """Holds every job of the group, present or future."""
    warn_of_unknown(request, response, {"group": group})
    pausing.set_group_paused(request.auth, group, True)


@router.post("groups/{group}/resume", response={204: None})
def resume_group(request: ApiRequest, group: Name) -> None:
    pausing.set_group_paused(request.auth, group, False)


@router.post("cluster/pause", response={204: None})
def pause_cluster(request: ApiRequest) -> None:
    """Holds every job."""
    pausing.set_group_paused(request.auth, EVERY_GROUP, True)


@router.post("cluster/resume", response={204: None})
def resume_cluster(request: ApiRequest) -> None:
    pausing.set_group_paused(request.auth, EVERY_GROUP, False)


@router.get("pauses", response=Page[PauseRow])
def list_pauses(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    """The groups that are paused, and the cluster if it is."""
    pauses = request.auth.visible(Pause.objects.all()) | Pause.objects.filter(group=EVERY_GROUP)
    return page_of(pauses, paging, ["group"], list)


@router.get("pauses/remaining", response=StillPaused)
def get_remaining_pauses(request: ApiRequest, target: Query[Target]) -> StillPaused:
    """What still keeps a job or a group from running, as is worth saying after a resume."""
    if target.job:
        return StillPaused(sentence=still_paused([find_job(request.auth, target.job)]))
    request.auth.require(Role.VIEWER, [target.group])
    held = "" if target.group else still_held(request.auth)
    return StillPaused(sentence=f"{still_paused(groups=[target.group])} {held}".strip())
