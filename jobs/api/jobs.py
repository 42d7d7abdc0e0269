"""Reading, saving and deleting jobs."""

from functools import partial
from typing import Any, Literal

from django.db.models import Q
from django.http import HttpResponse
from ninja import Body, Query, Router, Schema, Status
from ninja.params.functions import Header
from pydantic import Field

from jobs.api import documents
from jobs.api.documents import JobBody, Written, named_by_address, replies_with
from jobs.api.names import warn_of_unknown
from jobs.api.paging import Page, Paging, page_of
from jobs.api.request import JOB_PATH, ApiRequest
from jobs.api.status import JobStatus, status_of
from jobs.exceptions import Conflict, Invalid, Problem
from jobs.jobfile import pauses
from jobs.jobfile.writing import in_order
from jobs.models import Job, Role
from jobs.operations import saving
from jobs.operations.access import Actor
from jobs.operations.reschedule import editing
from jobs.queries.deliveries import DeliveryRow, delivery_rows
from jobs.queries.jobs import JOB_STATES, find_job, matching
from jobs.queries.rows import ScheduledJobRow, job_rows, scheduled_job_rows
from jobs.specs.credentials import MASK
from jobs.specs.job import JobSpec
from jobs.specs.names import DEFAULT_GROUP, Name
from jobs.specs.strict import Strict
from jobs.specs.values import strings_in

router = Router(tags=["Jobs"])

IF_MATCH: Any = Header("", alias="If-Match", description="An ETag: a later change makes it a 409.")


class JobFilters(Paging):
    group: list[str] = Field([], max_length=100, description="Only these. May be repeated.")
    state: Literal["all", "active", "paused", "failing", "running"] = "all"
    q: str = Field("", max_length=200, description="Words in its name, description or action.")
    schedule: bool = Field(False, description="Add `schedule` and `held`, which takes longer.")


class Which(Schema):
    deleted: bool = Field(False, description="Find it even if it has been deleted.")


class NewName(Strict):
    name: Name
    group: Name | None = Field(None, description="Default: the one it is in.")


@router.get("jobs", response=Page[ScheduledJobRow])
def list_jobs(
    request: ApiRequest, filters: Query[JobFilters], response: HttpResponse
) -> dict[str, Any]:
    """By group and name."""
    groups = [group for group in filters.group if group]
    warn_of_unknown(request, response, {"groups": groups})
    jobs = matching(request.auth, request.auth.visible(Job.objects.defer("work")), filters.q)
    jobs = jobs.filter(JOB_STATES.get(filters.state, Q()))
    jobs = jobs.filter(group__in=groups) if groups else jobs
    shape = partial(scheduled_job_rows, request.auth) if filters.schedule else job_rows
    return page_of(jobs, filters, ["group", "name"], shape)


@router.get(JOB_PATH, **replies_with(documents.Job, 200))
def get_job(request: ApiRequest, group: str, name: str, response: HttpResponse) -> Written:
    """As in a job file, so an editor can send it back. It has an ETag."""
    return _written(request.auth, find_job(request.auth, name, group=group), response)


@router.put(JOB_PATH, **replies_with(documents.Job, 200, 201))
def save_job(
    request: ApiRequest,
    group: str,
    name: str,
    body: Body[JobBody],
    response: HttpResponse,
    etag: str = IF_MATCH,
) -> Status[Written]:
    """Creates or replaces it. As with a file, `paused` acts only when it changes."""
    request.auth.require(Role.EDITOR, [group])
    if masked := [place for place, text in strings_in(body) if MASK in text]:
        raise Invalid([Problem(masked[0], "was hidden when it was read: give the real value")])
    spec = JobSpec.parse(named_by_address(body, group=group, name=name))
    with editing():
        stored = Job.objects.filter(group=group, name=name).first()
        if etag and (not stored or etag.removeprefix("W/") not in ("*", _etag(stored))):
            raise Conflict(f"{spec.key} has been changed or deleted since it was read")
        pauses.adopt([spec])
        job = saving.save_job(request.auth, spec, stored)
    undone = job.file_warning if stored and stored.version != job.version else ""
    warn_of_unknown(request, response, spec.definition, undone)
    return Status(200 if stored else 201, _written(request.auth, job, response))


@router.delete(JOB_PATH, response={204: None})
def delete_job(request: ApiRequest, group: str, name: str) -> None:
    """Its history stays. Waiting runs are cancelled, and a running one is left to finish."""
    saving.delete_jobs(request.auth, [find_job(request.auth, name, group=group)])


@router.post(f"{JOB_PATH}/rename", **replies_with(documents.Job, 200))
def rename_job(
    request: ApiRequest, group: str, name: str, body: NewName, response: HttpResponse
) -> Written:
    """It keeps its history and its triggers' places."""
    job = find_job(request.auth, name, group=group)
    spec = JobSpec.parse(job.definition | {"name": body.name, "group": body.group or group})
    return _written(request.auth, saving.save_job(request.auth, spec, job), response)


@router.get(f"{JOB_PATH}/status", response=JobStatus)
def get_job_status(request: ApiRequest, group: str, name: str, which: Query[Which]) -> JobStatus:
    """How it is doing. `paused` is also true while its group, the cluster or each trigger is."""
    job = find_job(request.auth, name, group=group, include_deleted=which.deleted)
    return status_of(request.auth, job)


@router.get(f"{JOB_PATH}/deliveries", response=Page[DeliveryRow])
def list_deliveries(
    request: ApiRequest, group: str, name: str, paging: Query[Paging]
) -> dict[str, Any]:
    """The latest calls of its webhook, refused ones too, newest first."""
    job = find_job(request.auth, name, group=group, include_deleted=True)
    return page_of(job.deliveries.all(), paging, ["-at", "-id"], delivery_rows)


def _etag(job: Job) -> str:
    """The `v` keeps a tag from 0.1.0, whose numbers have been given out again, from matching."""
    return f'"{job.pk}.v{job.version}"'


def _written(actor: Actor, job: Job, response: HttpResponse) -> Written:
    response["ETag"] = _etag(job)
    standing = next(iter(pauses.with_manual_pauses(Q(pk=job.pk))), job).definition
    return actor.shown(in_order({"group": DEFAULT_GROUP, "paused": False} | standing), job.group)
