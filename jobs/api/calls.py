"""What every operation is given: who is calling, and a body that is within the limits."""

from codecs import BOM_UTF8
from typing import Annotated, Any

from django.http import HttpRequest
from ninja.parser import Parser
from ninja.security import HttpBearer
from pydantic import Field
from pydantic_core import from_json

from jobs.access import Actor
from jobs.jobfile.syntax import DEEPEST
from jobs.problems import Invalid, Refusal
from jobs.values import unstorable

LARGEST_JSON = 16 * 1024 * 1024

Id = Annotated[int, Field(ge=1, le=2**63 - 1)]


class Call(HttpRequest):
    """The request, as an operation sees it."""

    auth: Actor


class BearerToken(HttpBearer):
    """Outside the API, `BearerToken()(request)` gives the actor too, or None."""

    def authenticate(self, request: HttpRequest, token: str) -> Actor | None:
        return Actor.bearing(token.strip())


class TooLarge(Refusal):
    """The request is past a stated limit."""


class BoundedParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        if len(request.body) > LARGEST_JSON:
            raise TooLarge(f"the body is larger than {LARGEST_JSON >> 20} MB")
        try:
            data = from_json(request.body.removeprefix(BOM_UTF8), allow_inf_nan=False)
        except ValueError as error:
            raise Refusal(f"the body can't be read as JSON: {error}") from None
        if _depth(data) > DEEPEST:
            raise Refusal(f"the body is nested more than {DEEPEST} deep")
        if rb"\u0000" in request.body and (problem := next(unstorable(data), None)):
            raise Invalid([problem])
        return data


def _depth(data: object) -> int:
    depth, level = 0, [data]
    while containers := [value for value in level if isinstance(value, dict | list)]:
        depth += 1
        level = [item for c in containers for item in (c.values() if isinstance(c, dict) else c)]
    return depth
