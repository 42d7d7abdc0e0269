"""The REST API as a command sees it, whichever transport carries the requests."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote, urlencode

from jobs.exceptions import Conflict, Forbidden, Invalid, NotFound, Problem, Refusal
from jobs.management.terminal import warn

LARGEST_PAGE = 1000
REFUSALS = {403: Forbidden, 404: NotFound, 409: Conflict}


class Unavailable(Refusal):
    """The API gave no verdict. Unlike other refusals, this one may have changed something."""

    def __init__(self, cause: str, *, may_have_arrived: bool, may_pass: bool = True) -> None:
        super().__init__(cause)
        self.may_have_arrived, self.may_pass = may_have_arrived, may_pass


class Request(NamedTuple):
    method: str
    path: str  # Under /api/v1/, percent-encoded.
    query: str
    body: bytes
    headers: Mapping[str, str]


class Reply(NamedTuple):
    status: int
    body: bytes
    warnings: str | None  # The header Tickwell-Warnings.


class Transport(Protocol):
    is_remote: bool
    poll_seconds: float  # Between two looks of a command that waits.

    def send(self, request: Request) -> Reply:
        """Gives only the API's own replies. Any other outcome is raised, in words."""


class Api:
    """A path is given in parts, which may be users' text: `get("apps", name)`.

    Other keywords are the query, where a list is repeated, and None, False and "" are left out.
    An error is raised as the `Refusal` that it was in the view, and warnings are printed.
    """

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self._warned: set[str] = set()

    def get(self, *path: object, **query: Any) -> Any:
        return self.call("GET", *path, **query)

    def post(self, *path: object, **query: Any) -> Any:
        return self.call("POST", *path, **query)

    def call(self, method: str, *path: object, **query: Any) -> Any:
        """Takes what `send` does, and gives the reply's JSON, or None if it is empty."""
        return json.loads(self.send(method, *path, **query) or "null")

    def items(self, *path: object, most: int | None = None, **query: Any) -> Iterator[Any]:
        """A list's items, or the first `most`, from as many pages as that takes."""
        cursor = None
        while most != 0:
            limit = min(most or LARGEST_PAGE, LARGEST_PAGE)
            page = self.get(*path, **query, limit=limit, cursor=cursor)
            yield from page["items"]
            if not (cursor := page["next"]):
                return
            most = most and most - len(page["items"])

    def send(
        self,
        method: str,
        *path: object,
        body: object = b"",
        headers: Mapping[str, str] | None = None,
        **query: Any,
    ) -> bytes:
        """A `body` that is not bytes is sent as JSON. Gives the reply's body."""
        given = {k: v for k, v in query.items() if v is not None and v is not False and v != ""}
        reply = self.transport.send(
            Request(
                method,
                "/".join(quote(str(part), safe="", errors="replace") for part in path),
                urlencode(given, doseq=True, errors="replace"),
                body if isinstance(body, bytes) else _as_json(body),
                headers or {},
            )
        )
        if reply.status >= 400:
            raise _refusal(reply)
        warnings = json.loads(reply.warnings or "[]")
        warn(warning for warning in warnings if warning not in self._warned)  # Each page has them.
        self._warned.update(warnings)
        return reply.body


def segment(kind: str, name: str) -> str:
    """`name`, if it can be one part of a path. Nothing has a name that can't.

    A server decodes %2F before it picks a view, and a proxy removes `..` and empty parts, so such
    a name would address something else.
    """
    if "/" in name or not name.strip("."):
        raise NotFound(f"there is no {kind} {name!r}")
    return name


def _as_json(body: object) -> bytes:
    try:
        return json.dumps(body, ensure_ascii=False).encode()
    except UnicodeEncodeError:  # An argument, or standard input, was not UTF-8.
        from jobs.specs.values import unstorable

        raise Invalid(unstorable(body)) from None


def _refusal(reply: Reply) -> Refusal:
    error = json.loads(reply.body)
    if problems := error["errors"]:
        return Invalid(Problem((p["field"],) if p["field"] else (), p["message"]) for p in problems)
    return REFUSALS.get(reply.status, Refusal)(error["detail"])
