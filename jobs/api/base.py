"""django-ninja, with the project's tokens, errors, limits and way of writing times."""

from collections.abc import Callable
from typing import Any

from django.http import HttpRequest
from ninja import NinjaAPI
from ninja.errors import ValidationErrorContext
from ninja.openapi.schema import REF_TEMPLATE, OpenAPISchema
from ninja.operation import Operation
from ninja.renderers import JSONRenderer
from pydantic_core import to_json

from jobs.api.errors import JSON, Error, handle_errors
from jobs.api.query import checking_the_query
from jobs.api.request import BearerToken, BoundedParser
from jobs.exceptions import Invalid, Problem
from jobs.operations.access import Actor

ERROR_REPLIES = {
    "4XX": "Refused, and nothing was changed: 400 unreadable, 401 no valid token, 403 the role "
    "is too low, 404 no such thing, 409 not in that state, 413 too large, 422 invalid.",
    "503": "The database is away. Try again.",
}


class _Renderer(JSONRenderer):
    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> bytes:
        """Times are written as `--json` writes them. Django's encoder would cut them short."""
        return to_json(data)


class Api(NinjaAPI):
    def __init__(self, auth: Callable[[HttpRequest], Actor] | None = None, **options: Any) -> None:
        super().__init__(
            auth=auth or BearerToken(), parser=BoundedParser(), renderer=_Renderer(), **options
        )
        handle_errors(self)
        self.add_decorator(checking_the_query, mode="view")

    def get_openapi_operation_id(self, operation: Operation) -> str:
        return operation.view_func.__name__

    def validation_error_from_error_contexts(  # type: ignore[override]
        self, error_contexts: list[ValidationErrorContext[Any]]
    ) -> Invalid:
        """Name each bad field as the caller wrote it, without the view's argument in front."""
        problems = []
        for context in error_contexts:
            paths = getattr(context.model, "__ninja_flatten_map__", {})
            names = {path: (name,) for name, path in paths.items()}
            is_body = context.model.__ninja_param_source__ == "body"
            problems += [
                Problem(place[1:] if is_body else names.get(place, place), message)
                for place, message in Invalid.of(context.pydantic_validation_error).problems
            ]
        return Invalid(problems)

    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        document = super().get_openapi_schema(**options)
        error = Error.model_json_schema(ref_template=REF_TEMPLATE)
        document["components"]["schemas"] |= error.pop("$defs") | {"Error": error}
        content = {JSON: {"schema": {"$ref": REF_TEMPLATE.format(model="Error")}}}
        for operations in document["paths"].values():
            for operation in operations.values():
                for status, meaning in ERROR_REPLIES.items():
                    operation["responses"][status] = {"description": meaning, "content": content}
        return document
