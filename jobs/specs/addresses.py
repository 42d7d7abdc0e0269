"""A valid URL and valid headers, for calls and connections."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator

from jobs.actions.attempt import Attempt, Failure
from jobs.actions.placeholders import PLACEHOLDER, fill
from jobs.exceptions import Problem
from jobs.specs.strict import refuse

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
# With these a call could choose another host or path behind a connection, or undo its headers.
ROUTING_HEADER = re.compile(
    r"host|forwarded|connection|upgrade|te|transfer-encoding|content-length|destination"
    r"|(proxy|webhook|x-forwarded|x-original|x-rewrite|x-envoy)-.*|x-(http-)?host(-override)?"
)


def is_one_secret(url: str) -> bool:
    """Whether the URL is only a secret's placeholder, as for a webhook whose address is secret."""
    return bool((found := PLACEHOLDER.fullmatch(url)) and found[1] == "secrets")


def is_a_web_address(url: str) -> str:
    url = url.strip()
    if is_one_secret(url):
        return url
    parts = urlsplit(PLACEHOLDER.sub("1", url))
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must start with http:// or https:// and a host")
    if " " in parts.netloc or CONTROL_CHARACTER.search(url) or parts.port == 0:
        raise ValueError("is not a valid address")
    return url


def is_a_path(path: str) -> str:
    path = path.strip()
    if re.match(r"[\w+.-]+://|//", path) or CONTROL_CHARACTER.search(path):
        raise ValueError("must be a path under the connection's address, such as /orders")
    return path


def filled_header(name: str, template: str, attempt: Attempt) -> str:
    value = fill(template, attempt)
    if value is not template and CONTROL_CHARACTER.search(value):
        raise Failure(f"the value for the header {name} has a line break")
    return value


def _can_be_sent(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not HEADER_NAME.fullmatch(name):
            refuse(Problem((name,), "is not a valid header name"))
        if CONTROL_CHARACTER.search(value):
            refuse(Problem((name,), "a header can't hold a line break"))
    return headers


WebAddress = Annotated[str, AfterValidator(is_a_web_address)]
Headers = Annotated[dict[str, str], AfterValidator(_can_be_sent)]
