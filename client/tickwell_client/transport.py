"""JSON over HTTP. Any request may be sent again, so callers make each one safe to repeat."""

import json
import os
from collections.abc import Mapping
from datetime import datetime
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from urllib3 import BaseHTTPResponse, PoolManager, Retry
from urllib3.exceptions import HTTPError

from tickwell_client.errors import Conflict, NotConfigured, NotFound, Refused, Unavailable
from tickwell_client.tracing import trace_context

PASSING_STATUSES = (429, 502, 503, 504)
REFUSALS = {404: NotFound, 409: Conflict}
KEPT_CONNECTIONS = 10


class Transport:
    def __init__(self, url: str, token: str, timeout: float, retries: int) -> None:
        if not url.startswith(("http://", "https://")):
            raise NotConfigured("set TICKWELL_URL to an address that starts with http(s)://")
        if not (token and token.isascii() and token.isprintable()):
            raise NotConfigured("set TICKWELL_TOKEN to what `tickwell token NAME` prints")
        self.url, self._timeout = url.rstrip("/"), timeout
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._retry = Retry(
            retries,
            allowed_methods=None,
            status_forcelist=PASSING_STATUSES,
            backoff_factor=0.25,
            backoff_jitter=0.25,
            backoff_max=5,
            raise_on_status=False,
            respect_retry_after_header=False,  # A proxy could ask for hours.
        )
        # By process, since a forked child must not use its parent's connections.
        self._pools: dict[int, PoolManager] = {}

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        if (pid := os.getpid()) not in self._pools:
            self._pools[pid] = PoolManager(maxsize=KEPT_CONNECTIONS)
        try:
            reply = self._pools[pid].request(
                method,
                f"{self.url}/api/v1/{path}{'?' + urlencode(query) if query else ''}",
                body=None if body is None else json.dumps(body, default=_as_text, allow_nan=False),
                headers={**self._headers, **trace_context(), **(headers or {})},
                timeout=self._timeout,
                retries=self._retry,
                redirect=False,
            )
        except HTTPError as error:
            cause = getattr(error, "reason", error)
            raise Unavailable(f"no answer from {self.url}: {cause}") from error
        return None if reply.status == 204 else self._read(reply)

    def _read(self, reply: BaseHTTPResponse) -> Any:
        try:
            content = reply.json()
        except ValueError:
            content = None
        if isinstance(content, dict) and reply.status < 300:
            return content
        if not isinstance(content, dict) or not {"detail", "errors"} <= content.keys():
            # A proxy's page says nothing about whether a task exists or is valid.
            onward = f", to {target}" if (target := reply.get_redirect_location()) else ""
            raise Unavailable(f"{self.url} answered {reply.status}{onward}, and not as Tickwell")
        if reply.status >= 500 or reply.status in PASSING_STATUSES:
            raise Unavailable(f"{self.url} answered {reply.status}: {content['detail']}")
        errors = {error["field"]: error["message"] for error in content["errors"]}
        raise REFUSALS.get(reply.status, Refused)(content["detail"], reply.status, errors)

    def close(self) -> None:
        self._pools.clear()  # A pool closes its connections as it is collected.


def _as_text(value: object) -> str:
    if isinstance(value, UUID):
        return str(value)
    if not isinstance(value, datetime):
        raise TypeError(f"{type(value).__name__} can't be sent as JSON")
    if value.utcoffset() is None:
        raise ValueError(f"{value} has no time zone")
    return value.isoformat()
