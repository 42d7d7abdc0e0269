"""Bodies that are a part of a job file. They are parsed by its rules, and stored as written."""

from typing import Annotated, Any

from ninja.openapi.schema import REF_TEMPLATE
from pydantic import BaseModel, Field, PlainValidator

from jobs.api.errors import JSON
from jobs.exceptions import Invalid, Problem
from jobs.schedules import CalendarSpec
from jobs.specs.alerts import ChannelSpec, RuleSpec
from jobs.specs.app import AppSpec
from jobs.specs.connection import ConnectionSpec
from jobs.specs.job import JobSpec

Written = dict[str, Any]
FROM_THE_ADDRESS: Any = Field(default_factory=str, description="Default: the one in the address.")


class Job(JobSpec):
    """A job as in a job file. It needs one action."""

    name: str = FROM_THE_ADDRESS
    group: str = FROM_THE_ADDRESS


class Calendar(CalendarSpec):
    """A calendar as in a job file."""

    name: str = FROM_THE_ADDRESS


class Channel(ChannelSpec):
    """A channel as in a job file."""

    name: str = FROM_THE_ADDRESS


class Alert(RuleSpec):
    """An alert as in a job file."""

    name: str = FROM_THE_ADDRESS


class Connection(ConnectionSpec):
    """A connection as in a job file."""

    name: str = FROM_THE_ADDRESS


class App(AppSpec):
    """An app as in a job file."""

    name: str = FROM_THE_ADDRESS


def _an_object(body: object) -> Written:
    if not isinstance(body, dict):
        raise ValueError("the body must be a JSON object")
    return body


JobBody = Annotated[Written, PlainValidator(_an_object, json_schema_input_type=Job)]
CalendarBody = Annotated[Written, PlainValidator(_an_object, json_schema_input_type=Calendar)]
ChannelBody = Annotated[Written, PlainValidator(_an_object, json_schema_input_type=Channel)]
ConnectionBody = Annotated[Written, PlainValidator(_an_object, json_schema_input_type=Connection)]
AppBody = Annotated[Written, PlainValidator(_an_object, json_schema_input_type=App)]
AlertBody = Annotated[Written, PlainValidator(_an_object, json_schema_input_type=Alert)]


def replies_with(model: type[BaseModel], *statuses: int) -> dict[str, Any]:
    """An endpoint's options that document `model` as its reply, and send the reply as it is.

    As a real response model, it would add every default to the reply.
    """
    content = {JSON: {"schema": {"$ref": REF_TEMPLATE.format(model=model.__name__)}}}
    return {
        "response": dict.fromkeys(statuses, Written),
        "openapi_extra": {"responses": {status: {"content": content} for status in statuses}},
    }


def named_by_address(body: dict[str, Any], **address: str) -> dict[str, Any]:
    """The body with the names from the URL. It may leave those out, but not contradict them."""
    for key, value in address.items():
        if body.get(key, value) != value or value != value.strip():
            raise Invalid([Problem((key,), f"is not the one in the address, {value!r}")])
    return body | address
