"""The REST API, as a careful script would call it."""

import json
import time
from collections.abc import Container, Iterator
from contextlib import closing
from datetime import datetime
from http.client import HTTPConnection, HTTPException
from typing import Any, NamedTuple

from benchmarks.faults.log import Log

UNAVAILABLE = 503  # Also stands for no reply at all. The request may have taken effect.
GIVE_UP_SECONDS = 90


class Reply(NamedTuple):
    status: int
    body: Any = None

    @property
    def ok(self) -> bool:
        return self.status < 300


class Unexpected(Exception):
    """The product did something after which the trial can't go on."""


def seconds(instant: str) -> float:
    return datetime.fromisoformat(instant).timestamp()


class Api:
    def __init__(self, port: int, token: str, log: Log) -> None:
        self._port, self._token, self._log = port, token, log

    @property
    def variables(self) -> dict[str, str]:
        """With which a remote command calls it."""
        return {
            "TICKWELL_URL": f"http://127.0.0.1:{self._port}",
            "TICKWELL_TOKEN": self._token,
            "TICKWELL_TIMEOUT": str(GIVE_UP_SECONDS),
        }

    def once(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        refusals: Container = (),
        key: str = "",
        token: str = "",
    ) -> Reply:
        """`refusals` are the statuses that may rightly come in place of a success."""
        headers = {"Authorization": f"Bearer {token or self._token}", "Idempotency-Key": key}
        with self._log.during(("request", f"{method} {path}")) as entry:
            entry.value = (reply := self._send(method, path, body, headers)).status
        if not (reply.ok or reply.status == UNAVAILABLE or reply.status in refusals):
            raise Unexpected(f"{method} {path} {json.dumps(body)[:2000]} gave {reply}")
        return reply

    def surely(self, method: str, path: str, body: Any = None, **options: Any) -> Reply:
        """Repeat it until there is an answer, so it must be harmless to repeat."""
        deadline = time.monotonic() + GIVE_UP_SECONDS
        while (reply := self.once(method, path, body, **options)).status == UNAVAILABLE:
            if time.monotonic() > deadline:
                raise Unexpected(f"{method} {path} had no answer for {GIVE_UP_SECONDS} s")
            time.sleep(0.3)
        return reply

    def items(self, path: str, filters: str = "") -> Iterator[dict]:
        cursor = ""
        while cursor is not None:
            page = self.surely("GET", f"{path}?limit=1000&cursor={cursor}&{filters}").body
            yield from page["items"]
            cursor = page["next"]

    def _send(self, method: str, path: str, body: Any, headers: dict[str, str]) -> Reply:
        try:
            with closing(HTTPConnection("127.0.0.1", self._port, GIVE_UP_SECONDS)) as connection:
                text = None if body is None else json.dumps(body)
                connection.request(
                    method, path if path.startswith("/") else f"/api/v1/{path}", text, headers
                )
                response = connection.getresponse()
                return Reply(response.status, json.loads(response.read() or "null"))
        except (OSError, HTTPException):
            return Reply(UNAVAILABLE)
