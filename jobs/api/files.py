"""Job files in and out."""

from typing import Any, Literal

from django.http import HttpResponse, JsonResponse
from ninja import Query, Router, Schema
from pydantic import ConfigDict, Field

from jobs.api.documents import Written
from jobs.api.errors import JSON
from jobs.api.paging import Page
from jobs.api.request import ApiRequest
from jobs.jobfile.applying import apply_file, require_may_apply
from jobs.jobfile.exporting import export, exported
from jobs.jobfile.inputs import REQUEST_BODY, Inputs
from jobs.jobfile.outcomes import Outcome
from jobs.jobfile.reading import read_all
from jobs.specs.json_body import read_json
from jobs.specs.strict import Strict

router = Router(tags=["Job files"])

YAML = "application/yaml"
JOB_FILE_BODY = {YAML: {"schema": {}}, JSON: {"schema": {"type": "object"}}}


class Applying(Schema):
    dry_run: bool = Field(False, description="Change nothing, and say what would change.")
    prune: bool = Field(False, description="Delete the other jobs of the groups that it names.")
    difference: bool = Field(False, description="Give each change as lines of YAML too.")


class ApplyingOne(Applying):
    name: str = Field(
        REQUEST_BODY, max_length=4096, description="What errors and its jobs call it."
    )


class Files(Strict):
    model_config = ConfigDict(coerce_numbers_to_str=False)  # 1.10 would become 1.1.

    files: dict[str, str] = Field(min_length=1, description="Each job file's text, by its path.")
    vars_files: dict[str, str] = Field({}, description="The same, for files of variables.")
    vars: dict[str, str] = Field({}, description="Variables. These go on top of the files'.")

    def inputs(self) -> Inputs:
        files, vars_files = (
            {name: text.encode() for name, text in texts.items()}
            for texts in (self.files, self.vars_files)
        )
        return Inputs(files, vars_files, self.vars)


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


class Changes(Page[Change]):
    warnings: list[str] = Field(description="Those that are about no one entry.")


@router.post(
    "apply",
    response=Page[Change],
    exclude_unset=True,
    openapi_extra={"requestBody": {"required": True, "content": JOB_FILE_BODY}},
)
def apply_job_file(request: ApiRequest, options: Query[ApplyingOne]) -> dict[str, Any]:
    """The body is a job file, in YAML or JSON. All of it is applied, or none."""
    require_may_apply(request.auth, options.dry_run)
    return _applied(request, Inputs({options.name: request.body}), options)


@router.post(
    "apply/files",
    response=Changes,
    exclude_unset=True,
    openapi_extra={
        "requestBody": {"required": True, "content": {JSON: {"schema": Files.model_json_schema()}}}
    },
)
def apply_job_files(request: ApiRequest, options: Query[Applying]) -> dict[str, Any]:
    """Several job files as one change, with values for their variables."""
    require_may_apply(request.auth, options.dry_run)
    # Read here, as job files may be larger than other JSON bodies.
    return _applied(request, Files.parse(read_json(request.body)).inputs(), options)


def _applied(request: ApiRequest, inputs: Inputs, options: Applying) -> dict[str, Any]:
    file = read_all(inputs)
    outcomes = apply_file(request.auth, file, dry_run=options.dry_run, prune=options.prune)
    items = [_item(outcome, options.difference) for outcome in outcomes]
    return {"items": items, "next": None, "warnings": file.warnings}


def _item(outcome: Outcome, with_difference: bool) -> dict[str, Any]:
    item = vars(outcome) | {"change": outcome.verb}  # `asdict` would copy every definition.
    if with_difference and outcome.verb != "unchanged":
        item["difference"] = outcome.difference()
    return item


@router.get("export", openapi_extra={"responses": {200: {"content": JOB_FILE_BODY}}})
def export_job_file(request: ApiRequest, options: Query[Exporting]) -> HttpResponse:
    """The jobs as a job file. It needs the editor role, because nothing in it is hidden."""
    if options.format == "json":
        return JsonResponse(exported(request.auth, options.group))
    return HttpResponse(export(request.auth, options.group), f"{YAML}; charset=utf-8")
