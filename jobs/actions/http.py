"""Call a URL."""

import re
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self
from urllib.parse import quote

from pydantic import (
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import to_json

from jobs.actions.attempt import Attempt, Failure
from jobs.actions.base import Action, Lane
from jobs.actions.expectations import LARGEST_REPLY, Expectation
from jobs.actions.outputs import outputs_in_reply
from jobs.actions.placeholders import OPENING, fill, fill_json, references_in
from jobs.exceptions import Place, Problem
from jobs.specs.addresses import (
    ROUTING_HEADER,
    Headers,
    filled_header,
    is_a_path,
    is_a_web_address,
    is_one_secret,
)
from jobs.specs.credentials import may_hold_credential
from jobs.specs.names import Name
from jobs.specs.strict import refuse
from jobs.specs.values import Json, strings_in
from jobs.tracing import tracer

if TYPE_CHECKING:
    from jobs.actions.http_client import Exchange

ORIGIN = re.compile(r"[^:]*:/*[^/?#]*")
DOT_SEGMENT = re.compile(r"/\.\.?(?=/|$)")
HOST_IS_A_PARAM = (
    "a param can't choose the host of a call that has a secret, nor can an output or an item. That"
    " goes for any value that is hidden from operators, such as a typed header's or query's"
)
ANY_2XX = Expectation.model_construct()
percent_encode = partial(quote, safe="")


Method = Annotated[
    Literal["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"],
    BeforeValidator(lambda method: method.upper() if isinstance(method, str) else method),
]


class CallAction(Action):
    """An action that calls an address of its own, or a path under a connection's."""

    default_timeout: ClassVar[timedelta | None] = timedelta(minutes=5)

    connection: Name | None = Field(None, description="It supplies the address and credentials.")
    url: str = Field(
        "", validate_default=True, description="The address to call; with a connection, its path."
    )

    @field_validator("url")
    @classmethod
    def _is_an_address_or_a_path(cls, url: str, info: ValidationInfo) -> str:
        if info.data.get("connection", "one that is not valid"):
            return is_a_path(url)
        if not url.strip():
            raise ValueError("is required")
        return is_a_web_address(url)

    @property
    def connection_name(self) -> str | None:
        return self.connection

    @property
    def lane(self) -> Lane:
        return Lane.CALL

    @property
    def target(self) -> str:
        return f"{self.connection} {self.url}".strip() if self.connection else self.url


class HttpAction(CallAction):
    method: Method = "GET"
    headers: Headers = Field(
        default_factory=dict, description="Sent along with the run's own headers."
    )
    json_body: Json = Field(None, alias="json", description="A body, sent as JSON.")
    body: str | None = Field(None, description="A body, sent as it is.")
    follow_redirects: bool = Field(
        False, description="Follow up to 10. Another host is sent none of the headers or the body."
    )
    expect: Expectation | None = None
    ca_file: str | None = Field(None, description="A PEM file on the node with a CA to trust too.")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.json_body is not None and self.body is not None:
            refuse(Problem(("body",), "give json or body, not both"))
        if self.connection:
            self._stays_within_its_connection()
            return self
        hosts = {("headers", name): v for name, v in self.headers.items() if name.lower() == "host"}
        origin = ORIGIN.match(self.url)
        for place, text in [(("url",), origin[0] if origin else ""), *hosts.items()]:
            is_open = OPENING in text and not all(r.is_trusted for r in references_in(text))
            if is_open and self._is_confidential():
                refuse(Problem(place, HOST_IS_A_PARAM))
        return self

    def _stays_within_its_connection(self) -> None:
        if self.ca_file:
            refuse(Problem(("ca_file",), "is its connection's to say"))
        for name in self.headers:
            if ROUTING_HEADER.fullmatch(name.lower().replace("_", "-")):
                refuse(Problem(("headers", name), "can't be set in a call through a connection"))

    def _is_confidential(self) -> bool:
        return bool(self.secrets) or may_hold_credential(self._texts())

    def _texts(self) -> dict[str, Any]:
        return {"url": self.url, "headers": self.headers, "json": self.json_body, "body": self.body}

    def summary(self) -> str:
        return f"{self.method} {self.target}"

    def templates(self) -> Iterator[tuple[Place, str]]:
        return strings_in(self._texts())

    def prepare(self, attempt: Attempt) -> None:
        attempt.prepared = self._exchange(attempt), _ReplyReader(attempt, self.expect or ANY_2XX)

    async def perform(self, attempt: Attempt) -> None:
        if not attempt.prepared:
            self.prepare(attempt)
        (call, reader), attempt.prepared = attempt.prepared, None  # Or they would be a cycle.
        if self.follow_redirects:
            reply = await call.follow(reader.begin, for_any_host=identity_headers(attempt))
        else:
            reply = await call.send(reader.begin)
        attempt.code, attempt.retry_after = reply.status, reply.retry_after
        if reader.expect is not ANY_2XX or not 200 <= reply.status < 300:
            reader.expect.check(reply.status, bytes(reader.kept))
        if attempt.needs_outputs:
            attempt.outputs = call.without_credentials(outputs_in_reply(bytes(reader.kept)))

    def _exchange(self, attempt: Attempt) -> "Exchange":
        # These are slow to load, and only a node needs them.
        from jobs.actions import connected_call, http_client

        url = self._url(attempt) if OPENING in self.url else self.url
        headers, body = identity_headers(attempt), None
        connection = attempt.connection
        attempt.command = (
            f"{self.method} {connected_call.joined(connection.url, url) if connection else url}"
        )
        for name, template in self.headers.items():
            headers[name.title()] = filled_header(name, template, attempt)
        if self.json_body is not None:
            headers.setdefault("Content-Type", "application/json")
            body = to_json(fill_json(self.json_body, attempt))
        elif self.body is not None:
            body = fill(self.body, attempt).encode()
        if connection:
            return connected_call.ConnectedCall(self.method, url, headers, body, attempt)
        route = http_client.DIRECT
        if self.ca_file:
            route = route._replace(authority=http_client.read_authority(self.ca_file))
        call = http_client.Exchange(self.method, http_client.address(url), headers, body, route)
        call.ready = call.request()
        return call

    def _url(self, attempt: Attempt) -> str:
        url = fill(self.url, attempt, str if is_one_secret(self.url) else percent_encode)
        # No encoding keeps a segment of dots from being read as a step up the path.
        if DOT_SEGMENT.search(url.partition("?")[0]) and not DOT_SEGMENT.search(self.url):
            raise Failure("a value in the URL's path can't be . or ..")
        return url


class _ReplyReader:
    """A reply's body is the run's output. It is also kept whole if anything is to read it."""

    def __init__(self, attempt: Attempt, expect: Expectation) -> None:
        self._attempt, self.expect, self.kept = attempt, expect, bytearray()
        self._keeps = attempt.needs_outputs or expect.json_body is not None

    def begin(self, status: int) -> Callable[[bytes], None]:
        self._attempt.code = status  # Now, in case the body never ends.
        return self._keep_too if self._keeps else self._attempt.output.write

    def _keep_too(self, data: bytes) -> None:
        self._attempt.output.write(data)
        if len(self.kept) <= LARGEST_REPLY:
            self.kept.extend(data)


def identity_headers(attempt: Attempt, traceparent: str = "Traceparent") -> dict[str, str]:
    """A job's own header replaces one of these only if the two names are in the same case."""
    headers = {
        "User-Agent": "Tickwell",
        "Tickwell-Run-Id": str(attempt.id),
        "Tickwell-Scheduled-For": attempt.scheduled_for,
        "Tickwell-Attempt": str(attempt.attempt),
        "Idempotency-Key": attempt.key,
    }
    if tracer.is_on:
        headers[traceparent] = attempt.traceparent
    return headers
