"""How large a request may be. A larger one is refused before any of it is parsed."""

from collections.abc import Callable, Iterable
from io import BytesIO
from wsgiref.types import InputStream, StartResponse, WSGIApplication, WSGIEnvironment

from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse

from jobs.specs.webhook_request import LARGEST_BODY

Handler = Callable[[HttpRequest], HttpResponse]

MEGABYTE = 1024 * 1024
LARGEST_FORM = 4 * MEGABYTE
LARGEST_UPLOAD = 48 * MEGABYTE  # The largest job file, encoded in the form that confirms it.
UPLOAD_PATHS = ("/api/", "/jobs/-/import/")
HOOKS = "/hooks/"


def largest_at(path: str) -> int:
    if path.startswith(HOOKS):
        return LARGEST_BODY
    return LARGEST_UPLOAD if path.startswith(UPLOAD_PATHS) else LARGEST_FORM


def why_too_large(request: HttpRequest) -> str:
    length, limit = request.META.get("CONTENT_LENGTH", ""), largest_at(request.path_info)
    is_too_large = str(length).isdecimal() and int(length) > limit
    return f"the request is larger than {limit // MEGABYTE} MB" if is_too_large else ""


def refuse_large_requests(handle: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        # A webhook's view refuses for itself, so that the job's page can show that it did.
        if (cause := why_too_large(request)) and not request.path_info.startswith(HOOKS):
            return HttpResponse(cause, "text/plain", status=413)
        return handle(request)

    return middleware


class _WholeBody:
    """Half of a job file can be a valid one, and `prune` would then delete the other half."""

    def __init__(self, stream: InputStream) -> None:
        self._stream, self.readline = stream, stream.readline

    def read(self, size: int) -> bytes:
        """Django never asks for more than Content-Length has promised."""
        if len(content := self._stream.read(size)) < size:
            raise BadRequest("the body is shorter than its Content-Length")
        return content


def with_known_length(application: WSGIApplication) -> WSGIApplication:
    """Django would take a chunked body, as Java and Go send, for empty, and a cut one for whole."""

    def measured(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if "HTTP_TRANSFER_ENCODING" in environ:
            body = environ["wsgi.input"].read(largest_at(environ["PATH_INFO"]) + 1)
            environ |= {"wsgi.input": BytesIO(body), "CONTENT_LENGTH": str(len(body))}
        else:
            environ["wsgi.input"] = _WholeBody(environ["wsgi.input"])
        return application(environ, start_response)

    return measured
