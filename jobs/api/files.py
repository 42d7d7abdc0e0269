"""Job files in and out."""

from dataclasses import asdict
from typing import Any, Literal

from django.http import HttpResponse, JsonResponse
from ninja import Query, Router, Schema
from pydantic import Field

from jobs.api.documents import Written
from jobs.api.errors import JSON
from jobs.api.paging import Page
from jobs.api.request import ApiRequest
from jobs.jobfile.applying import apply_file
from jobs.jobfile.exporting import export, exported
from jobs.jobfile.reading import read
from jobs.models import Role

router = Router(tags=["Job files"])

YAML = "application/yaml"
JOB_FILE_BODY = {YAML: {"schema": {}}, JSON: {"schema": {"type": "object"}}}


class Applying(Schema):
    dry_run: bool = Field(False, description="Change nothing, and say what would change.")
    prune: bool = Field(False, description="Delete the other jobs of the groups that it names.")
    name: str = Field("the file", max_length=4096, description="What errors call the file.")
    difference: bool = Field(False, description="Give each change as lines of YAML too.")


class Exporting(Schema):
    group: list[str] = Field([], max_length=100, description="Only these. May be repeated.")
    format: Literal["yaml", "json"] = "yaml"


class Change(Schema):
    change: Literal["created", "changed", "deleted", "unchanged"]
    kind: str
    name: str
    before: Written | None
    after: Written | None
    warnings: list[str]
    difference: list[str] = Field([], description="Only if it was asked for.")


@router.post(
    "apply",
    response=Page[Change],
    exclude_unset=True,
    openapi_extra={"requestBody": {"required": True, "content": JOB_FILE_BODY}},
)
def apply_job_file(request: ApiRequest, options: Query[Applying]) -> dict[str, Any]:
    """The body is a job file, in YAML or JSON. All of it is applied, or none."""
    request.auth.require_somewhere(Role.EDITOR)
    file = read(request.body, options.name)
    outcomes = apply_file(request.auth, file, dry_run=options.dry_run, prune=options.prune)
    changes = [{"change": each.verb, **asdict(each)} for each in outcomes]
    for change, outcome in zip(changes, outcomes, strict=True):
        if options.difference and outcome.verb != "unchanged":
            change["difference"] = outcome.difference()
    return {"items": changes, "next": None}


@router.get("export", openapi_extra={"responses": {200: {"content": JOB_FILE_BODY}}})
def export_job_file(request: ApiRequest, options: Query[Exporting]) -> HttpResponse:
    """The jobs as a job file. It needs the editor role, because nothing in it is hidden."""
    if options.format == "json":
        return JsonResponse(exported(request.auth, options.group))
    return HttpResponse(export(request.auth, options.group), f"{YAML}; charset=utf-8")
