"""Converting other schedulers' files.

Only the `convert` command reads their databases, so that no caller can make the web server connect
to an address of the caller's choice.
"""

from typing import Any

from ninja import Query, Router, Schema
from pydantic import Field

from jobs import converters
from jobs.api.request import ApiRequest, TooLarge
from jobs.converters.conversion import Kind
from jobs.converters.options import Options
from jobs.exceptions import NotFound
from jobs.models import Role

router = Router(tags=["Job files"])

SOURCE_BODY = {"required": True, "content": {"application/octet-stream": {"schema": {}}}}


class Remark(Schema):
    kind: Kind
    place: str = Field(description="Such as line 4. Empty if it is about the whole file.")
    text: str
    quote: str = Field(description="The line of a crontab that was left out.")


class Converted(Schema):
    job_file: str = Field(description="YAML, for the apply operation.")
    remarks: list[Remark]
    summary: str


@router.post("convert/{kind}", response=Converted, openapi_extra={"requestBody": SOURCE_BODY})
def convert_file(request: ApiRequest, kind: str, options: Query[Options]) -> dict[str, Any]:
    """Of a crontab, system-crontab, quartz-xml, django-q or celery-beat. Nothing is saved."""
    request.auth.require_somewhere(Role.EDITOR)
    if kind not in converters.FILE_FORMATS:
        raise NotFound(f"the formats are {', '.join(converters.FILE_FORMATS)}")
    if len(request.body) > converters.LARGEST_SOURCE:
        raise TooLarge(f"the body is larger than {converters.LARGEST_SOURCE >> 20} MB")
    conversion = converters.convert(kind, request.body, options)
    return {
        "job_file": conversion.job_file(),
        "remarks": [remark._asdict() for remark in conversion.remarks],
        "summary": conversion.summary(),
    }
