"""Where an incremental job has got to: its `last.NAME` and `run.last_success`."""

from ninja import Router
from pydantic import Field

from jobs.api.request import JOB_PATH, ApiRequest
from jobs.operations.watermarks import reset_watermarks
from jobs.queries.jobs import find_job
from jobs.queries.workflows import WatermarkRow, watermark_rows
from jobs.specs.strict import Strict
from jobs.specs.values import Json

router = Router(tags=["Jobs"])


class Reset(Strict):
    name: str = Field("", max_length=200, description="Such as cursor. Default: all of them.")
    value: Json = Field(None, description="To start from. Default: the param of that name.")


@router.get(f"{JOB_PATH}/watermarks", response=list[WatermarkRow])
def list_watermarks(request: ApiRequest, group: str, name: str) -> list[WatermarkRow]:
    """One for each `last.NAME` and `run.last_success` that the job refers to."""
    return watermark_rows(request.auth, find_job(request.auth, name, group=group))


@router.post(f"{JOB_PATH}/watermarks/reset", response=list[WatermarkRow])
def reset(
    request: ApiRequest, group: str, name: str, body: Reset | None = None
) -> list[WatermarkRow]:
    """A run that is going, or a retry of an earlier one, does not undo it."""
    job, asked = find_job(request.auth, name, group=group), body or Reset.parse({})
    reset_watermarks(request.auth, job, asked.name, asked.value)
    return watermark_rows(request.auth, job)
