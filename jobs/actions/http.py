"""Call a URL. Only a 2xx reply is a success."""

import asyncio
import re
from collections.abc import Iterator
from datetime import timedelta
from functools import cache, partial
from http.client import responses
from typing import Annotated, ClassVar, Literal, Self
from urllib.parse import quote, urlsplit

from pydantic import BeforeValidator, Field, field_validator, model_validator
from pyreqwest.client import Client, ClientBuilder
from pyreqwest.exceptions import BuilderError, RequestError

from jobs.actions.base import Action, Attempt, Failure, Lane
from jobs.actions.placeholders import PLACEHOLDER, fill, fill_json
from jobs.problems import Place, Problem
from jobs.strict import refuse
from jobs.values import Json, strings_in

Method = Annotated[
    Literal["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"],
    BeforeValidator(lambda method: method.upper() if isinstance(method, str) else method),
]
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
percent_encode = partial(quote, safe="")


@cache
def client() -> Client:
    """Built on first use, because its threads would not survive a fork."""
    return ClientBuilder().user_agent("Tickwell").no_proxy().follow_redirects(False).build()


def _not_cancelled() -> bool:
    """The client swallows a cancellation that arrives together with data."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError
    return True


class HttpAction(Action):
    default_timeout: ClassVar[timedelta | None] = timedelta(minutes=5)

    url: str = Field(description="The address to call. Only a 2xx reply is a success.")
    method: Method = "GET"
    headers: dict[str, str] = Field({}, description="Sent along with the run's own headers.")
    json_body: Json = Field(None, alias="json", description="A body, sent as JSON.")
    body: str | None = Field(None, description="A body, sent as it is.")

    @field_validator("url")
    @classmethod
    def _is_a_web_address(cls, url: str) -> str:
        url = url.strip()
        parts = urlsplit(PLACEHOLDER.sub("1", url))
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("must start with http:// or https:// and a host")
        if " " in parts.netloc or CONTROL_CHARACTER.search(url) or parts.port == 0:
            raise ValueError("is not a valid address")
        return url

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        if self.json_body is not None and self.body is not None:
            refuse(Problem(("body",), "give json or body, not both"))
        for name, value in self.headers.items():
            if not HEADER_NAME.fullmatch(name):
                refuse(Problem(("headers", name), "is not a valid header name"))
            if CONTROL_CHARACTER.search(value):
                refuse(Problem(("headers", name), "a header can't hold a line break"))
        return self

    @property
    def lane(self) -> Lane:
        return Lane.CALL

    def summary(self) -> str:
        return f"{self.method} {self.url}"

    def templates(self) -> Iterator[tuple[Place, str]]:
        texts = {"url": self.url, "headers": self.headers, "json": self.json_body}
        return strings_in(texts | {"body": self.body})

    async def perform(self, attempt: Attempt) -> None:
        url = fill(self.url, attempt, percent_encode)
        attempt.command = f"{self.method} {url}"
        request = client().request(self.method, url)
        if self.json_body is not None:
            request = request.body_json(fill_json(self.json_body, attempt))
        elif self.body is not None:
            request = request.body_text(fill(self.body, attempt))
        try:
            async with request.headers(self._headers(attempt)).build_streamed() as reply:
                attempt.code = status = reply.status
                body = reply.body_reader
                while _not_cancelled() and (chunk := await body.read_chunk()) is not None:
                    attempt.output.write(memoryview(chunk))
        except (RequestError, BuilderError) as error:
            causes = error.details["causes"]
            raise Failure(causes[-1]["message"] if causes else error.message) from error
        if not 200 <= status < 300:
            raise Failure(f"HTTP {status} {responses.get(status, '')}".rstrip())

    def _headers(self, attempt: Attempt) -> dict[str, str]:
        headers = {
            "tickwell-run-id": str(attempt.id),
            "tickwell-scheduled-for": attempt.scheduled_for,
            "tickwell-attempt": str(attempt.attempt),
            "idempotency-key": attempt.key,
        }
        for name, template in self.headers.items():
            headers[name.lower()] = value = fill(template, attempt)
            if CONTROL_CHARACTER.search(value):
                raise Failure(f"the value for the header {name} has a line break")
        return headers
