"""The job file's JSON Schema, for text editors. `validate` checks far more than it does."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from jobs.jobfile.defaults import DEFAULTABLE_KEYS
from jobs.jobfile.sections import EXTENSION
from jobs.models.retention import RetentionSpec
from jobs.schedules import TRIGGER_KINDS, CalendarSpec
from jobs.specs.alerts import ChannelSpec, RuleSpec
from jobs.specs.app import AppSpec
from jobs.specs.connection import ConnectionSpec
from jobs.specs.job import JobSpec
from jobs.specs.names import Name
from jobs.specs.pool import AnyPool
from jobs.specs.work import ACTION_KINDS

ONE_OR_A_LIST = (
    *("nodes", "labels", "weekdays", "dates", "yearly", "days_of_month", "when"),
    *("groups", "retry_on", "status", "inherit_env", "needs"),
)
ALSO = {"weekdays": [{"type": "string", "examples": ["mon-fri"]}]}


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid", title="Tickwell job file", defer_build=True)

    pools: dict[Name, AnyPool] = Field(
        {}, description="For each, the most runs at once, or a size and a rate."
    )
    connections: list[ConnectionSpec] = Field([], description="Services, with their credentials.")
    apps: list[AppSpec] = Field([], description="Python projects, which get warm workers.")
    calendars: list[CalendarSpec] = Field([], description="Days and times on which not to run.")
    jobs: list[JobSpec] = Field([], description="Each needs a name and one action.")
    channels: list[ChannelSpec] = Field([], description="Where alerts go.")
    alerts: list[RuleSpec] = Field([], description="What is told to which channel.")
    retention: RetentionSpec | None = Field(None, description="How much history is kept.")


class _AsTyped(GenerateJsonSchema):
    """An editor's YAML parser guesses types, but where text is wanted, 8080 and true are text."""

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return {**super().str_schema(schema), "type": ["string", "number", "boolean"]}

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> JsonSchemaValue:
        return {"type": "string", "examples": ["2027-03-01 09:00", "2027-03-01T09:00:00Z"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    schema = _File.model_json_schema(schema_generator=_AsTyped)
    models = schema["$defs"]
    for fields in (model.get("properties", {}) for model in models.values()):
        for key in fields.keys() & ONE_OR_A_LIST:
            many = fields[key]
            items = many.get("anyOf", [many])[0].get("items")  # A step's may be null.
            if items is None:  # An alert's `when` is a list, and a step's is one word.
                continue
            fields[key] = {
                "anyOf": [many, items, *ALSO.get(key, ())],
                "description": many.get("description", key),
            }
    for action in ACTION_KINDS.values():
        models[action.__name__].pop("required", None)  # Any of its keys may come from `defaults`.
    owners = [*(models[spec.__name__] for spec in TRIGGER_KINDS.values()), models["JobSpec"]]
    settings = {key: field for owner in owners for key, field in owner["properties"].items()}
    schema["properties"]["defaults"] = {
        "description": "Job and trigger settings for the jobs in this file that don't set them.",
        "type": "object",
        "properties": {key: field for key, field in settings.items() if key in DEFAULTABLE_KEYS},
        "additionalProperties": False,
    }
    extensions: dict[str, Any] = {f"^{EXTENSION}": {}}
    return {"$schema": _AsTyped.schema_dialect, **schema, "patternProperties": extensions}
