"""Turns every error of the API into one JSON shape. An endpoint only raises a `Refusal`."""

from collections.abc import Callable, Sequence

from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, HttpError
from pydantic import BaseModel, Field

from jobs.api.request import TooLarge
from jobs.exceptions import Conflict, Forbidden, Invalid, NotFound, Problem, Refusal

Handler = Callable[[HttpRequest], HttpResponse]

JSON = "application/json"
JSON_PATHS = ("/api/", "/hooks/")
MOST_PROBLEMS = 100
STATUSES = {Forbidden: 403, NotFound: 404, Http404: 404, Conflict: 409, TooLarge: 413, Invalid: 422}


class FieldError(BaseModel):
    field: str = Field(description="A path such as triggers[0].cron. Empty for the whole body.")
    message: str


class Error(BaseModel):
    detail: str = Field(description="What is wrong, in words.")
    errors: list[FieldError] = Field(description="The same by field, if the input was invalid.")


def error_response(status: int, detail: str, problems: Sequence[Problem] = ()) -> HttpResponse:
    errors = [
        FieldError(field=str(Problem(place, "")).removesuffix(": "), message=message)
        for place, message in problems
    ]
    return JsonResponse(Error(detail=detail, errors=errors).model_dump(), status=status)


def refused(request: HttpRequest, refusal: object) -> HttpResponse:
    status = next((code for kind, code in STATUSES.items() if isinstance(refusal, kind)), 400)
    if isinstance(refusal, Invalid):
        problems = refusal.problems[:MOST_PROBLEMS]
        return error_response(status, str(Invalid(problems)), problems)
    return error_response(status, str(refusal))


def _failed(request: HttpRequest, error: object) -> HttpResponse:
    assert isinstance(error, HttpError)
    if isinstance(error.__cause__, Refusal):  # Ninja wraps what the parser raises.
        return refused(request, error.__cause__)
    return error_response(error.status_code, str(error))


def unauthenticated(request: HttpRequest, error: object = None) -> HttpResponse:
    given = "Authorization" in request.headers
    cause = "the token is unknown, expired or revoked" if given else "this needs a token"
    response = error_response(401, f"{cause}: send Authorization: Bearer TOKEN")
    response["WWW-Authenticate"] = "Bearer"
    return response


def handle_errors(api: NinjaAPI) -> None:
    api.add_exception_handler(Refusal, refused)
    api.add_exception_handler(Http404, refused)
    api.add_exception_handler(HttpError, _failed)
    api.add_exception_handler(AuthenticationError, unauthenticated)


def errors_as_json(handle: Handler) -> Handler:
    """Middleware for errors outside an endpoint, such as an unknown URL or no database."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = handle(request)
        kind = response.get("Content-Type", "")
        if response.status_code < 400 or "json" in kind or not request.path.startswith(JSON_PATHS):
            return response
        detail = response.text if kind == "text/plain" else response.reason_phrase.lower()
        response.content = error_response(response.status_code, detail).content
        response["Content-Type"], response["Content-Length"] = JSON, len(response.content)
        return response

    return middleware
