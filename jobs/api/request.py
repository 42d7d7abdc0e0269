"""What every endpoint is given: who is calling, and a body that is within the limits."""

from dataclasses import replace
from typing import Annotated, Any

from django.http import HttpRequest
from ninja.parser import Parser
from ninja.security import HttpBearer
from pydantic import Field

from jobs.exceptions import Refusal
from jobs.operations.access import Actor
from jobs.specs.json_body import parse_json, read_json
from jobs.tracing import received

JOB_PATH = "jobs/{group}/{name}"
LARGEST_JSON = 16 * 1024 * 1024

Id = Annotated[int, Field(ge=1, le=2**63 - 1)]


class ApiRequest(HttpRequest):
    """Only for type checking: django-ninja puts the token's actor in `auth`."""

    auth: Actor


class BearerToken(HttpBearer):
    """Outside the API, `BearerToken()(request)` gives the actor too, or None."""

    def authenticate(self, request: HttpRequest, token: str) -> Actor | None:
        actor = Actor.bearing(token.strip())
        return actor and replace(actor, traceparent=received(request.META.get("HTTP_TRACEPARENT")))


class TooLarge(Refusal):
    """The request is past a stated limit."""


class BoundedParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        if len(request.body) > LARGEST_JSON:
            raise TooLarge(f"the body is larger than {LARGEST_JSON >> 20} MB")
        # A task's literal arguments may hold a NUL, and its spec refuses one anywhere else.
        return (parse_json if request.path.endswith("/v1/tasks") else read_json)(request.body)
