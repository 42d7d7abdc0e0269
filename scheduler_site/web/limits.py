"""How large a request may be. A larger one is refused before any of it is parsed."""

from collections.abc import Callable, Iterable
from io import BytesIO
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from django.http import HttpRequest, HttpResponse

Handler = Callable[[HttpRequest], HttpResponse]

MEGABYTE = 1024 * 1024
LARGEST_FORM = 4 * MEGABYTE
LARGEST_UPLOAD = 48 * MEGABYTE  # The largest job file, encoded in the form that confirms it.
UPLOAD_PATHS = ("/api/", "/jobs/-/import/")


def largest_at(path: str) -> int:
    return LARGEST_UPLOAD if path.startswith(UPLOAD_PATHS) else LARGEST_FORM


def refuse_large_requests(handle: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        length, limit = request.META.get("CONTENT_LENGTH", ""), largest_at(request.path_info)
        if str(length).isdecimal() and int(length) > limit:
            cause = f"the request is larger than {limit // MEGABYTE} MB"
            return HttpResponse(cause, "text/plain", status=413)
        return handle(request)

    return middleware


def with_known_length(application: WSGIApplication) -> WSGIApplication:
    """Buffers a chunked body, as Java and Go send. Django would take it for an empty one."""

    def measured(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if "HTTP_TRANSFER_ENCODING" in environ:
            body = environ["wsgi.input"].read(largest_at(environ["PATH_INFO"]) + 1)
            environ |= {"wsgi.input": BytesIO(body), "CONTENT_LENGTH": str(len(body))}
        return application(environ, start_response)

    return measured
