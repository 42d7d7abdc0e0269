"""Call a URL. Only a 2xx reply is a success."""

import re
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from http.client import responses
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import quote, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydantic_core import to_json

from jobs.actions.attempt import Attempt, Failure
from jobs.actions.base import Action, Lane
from jobs.actions.placeholders import OPENING, PLACEHOLDER, fill, fill_json, names_in
from jobs.exceptions import Place, Problem
from jobs.specs.credentials import may_hold_credential
from jobs.specs.strict import refuse
from jobs.specs.values import Json, strings_in

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
ORIGIN = re.compile(r"[^:]*:/*[^/?#]*")
DOT_SEGMENT = re.compile(r"/\.\.?(?=/|$)")
HOST_IS_A_PARAM = (
    "a param can't choose the host of a call that has a secret, or a value that is hidden from"
    " operators, such as a typed header's or query's"
)
percent_encode = partial(quote, safe="")


def _is_one_secret(url: str) -> bool:
    """Whether the URL is only a secret's placeholder, as for a webhook whose address is secret."""
    return bool((found := PLACEHOLDER.fullmatch(url)) and found[1] == "secrets")


def _is_a_web_address(url: str) -> str:
    url = url.strip()
    if _is_one_secret(url):
        return url
    parts = urlsplit(PLACEHOLDER.sub("1", url))
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must start with http:// or https:// and a host")
    if " " in parts.netloc or CONTROL_CHARACTER.search(url) or parts.port == 0:
        raise ValueError("is not a valid address")
    return url


def _can_be_sent(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not HEADER_NAME.fullmatch(name):
            refuse(Problem((name,), "is not a valid header name"))
        if CONTROL_CHARACTER.search(value):
            refuse(Problem((name,), "a header can't hold a line break"))
    return headers


WebAddress = Annotated[str, AfterValidator(_is_a_web_address)]
Headers = Annotated[dict[str, str], AfterValidator(_can_be_sent)]
Method = Annotated[
    Literal["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"],
    BeforeValidator(lambda method: method.upper() if isinstance(method, str) else method),
]


class HttpAction(Action):
    default_timeout: ClassVar[timedelta | None] = timedelta(minutes=5)

    url: WebAddress = Field(description="The address to call. Only a 2xx reply is a success.")
    method: Method = "GET"
    headers: Headers = Field(
        default_factory=dict, description="Sent along with the run's own headers."
    )
    json_body: Json = Field(None, alias="json", description="A body, sent as JSON.")
    body: str | None = Field(None, description="A body, sent as it is.")
    follow_redirects: bool = Field(
        False, description="Follow up to 10. Another host is sent none of the headers or the body."
    )
    ca_file: str | None = Field(None, description="A PEM file on the node with a CA to trust too.")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.json_body is not None and self.body is not None:
            refuse(Problem(("body",), "give json or body, not both"))
        hosts = {("headers", name): v for name, v in self.headers.items() if name.lower() == "host"}
        origin = ORIGIN.match(self.url)
        for place, text in [(("url",), origin[0] if origin else ""), *hosts.items()]:
            if OPENING in text and names_in(text, "params") and self._is_confidential():
                refuse(Problem(place, HOST_IS_A_PARAM))
        return self

    def _is_confidential(self) -> bool:
        return bool(self.secrets) or may_hold_credential(self._texts())

    def _texts(self) -> dict[str, Any]:
        return {"url": self.url, "headers": self.headers, "json": self.json_body, "body": self.body}

    @property
    def lane(self) -> Lane:
        return Lane.CALL

    def summary(self) -> str:
        return f"{self.method} {self.url}"

    def templates(self) -> Iterator[tuple[Place, str]]:
        return strings_in(self._texts())

    async def perform(self, attempt: Attempt) -> None:
        from jobs.actions import http_client  # Slow to load, and only a node needs it.

        url = self._url(attempt) if OPENING in self.url else self.url
        attempt.command = f"{self.method} {url}"
        headers, body = self._headers(attempt), None
        if self.json_body is not None:
            headers.setdefault("Content-Type", "application/json")
            body = to_json(fill_json(self.json_body, attempt))
        elif self.body is not None:
            body = fill(self.body, attempt).encode()
        route = http_client.DIRECT
        if self.ca_file:
            route = route._replace(authority=http_client.read_authority(self.ca_file))
        call = http_client.Exchange(self.method, http_client.address(url), headers, body, route)

        def reader(status: int) -> Callable[[bytes], None]:
            attempt.code = status  # Now, in case the body never ends.
            return attempt.output.write

        if self.follow_redirects:
            reply = await call.follow(reader, for_any_host=identity_headers(attempt))
        else:
            reply = await call.send(reader)
        attempt.code, attempt.retry_after = reply.status, reply.retry_after
        if reply.status // 100 != 2:
            raise Failure(f"HTTP {reply.status} {responses.get(reply.status, '')}".rstrip())

    def _url(self, attempt: Attempt) -> str:
        url = fill(self.url, attempt, str if _is_one_secret(self.url) else percent_encode)
        # No encoding keeps a segment of dots from being read as a step up the path.
        if DOT_SEGMENT.search(url.partition("?")[0]) and not DOT_SEGMENT.search(self.url):
            raise Failure("a value in the URL's path can't be . or ..")
        return url

    def _headers(self, attempt: Attempt) -> dict[str, str]:
        headers = identity_headers(attempt)
        for name, template in self.headers.items():
            headers[name.title()] = value = fill(template, attempt)
            if value is not template and CONTROL_CHARACTER.search(value):
                raise Failure(f"the value for the header {name} has a line break")
        return headers


def identity_headers(attempt: Attempt) -> dict[str, str]:
    return {
        "User-Agent": "Tickwell",
        "Tickwell-Run-Id": str(attempt.id),
        "Tickwell-Scheduled-For": attempt.scheduled_for,
        "Tickwell-Attempt": str(attempt.attempt),
        "Idempotency-Key": attempt.key,
    }
