"""Hides credentials that were typed straight into a job, where a secret should have been used.

A credential can have any name, so a header's or a query's value is hidden unless it is known to
be harmless. `Actor.shown` decides from whom.
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar, cast

from jobs.actions.placeholders import PLACEHOLDER, names_in
from jobs.specs.values import strings_in

Shown = TypeVar("Shown")
Hide = Callable[[str], str]

MASK = "••••••"
PLAIN_HEADERS = {
    "accept",
    "accept-language",
    "cache-control",
    "content-type",
    "host",
    "user-agent",
    "x-agentname",
}
CREDENTIAL_NAME = re.compile(
    r"(?i)auth|cookie|credential|(api|access|private).?key|passw|pwd|secret|token"
    r"|(^|[_-])(key|pass)$"
)
HEADER_IN_TEXT = re.compile(
    r"(?i)((?:authorization|cookie|apikey|-(?:auth|key|password|secret|token)): *)([^\n\"']+)"
)
SCHEME = re.compile(r"^(basic|bearer|token) +", re.IGNORECASE)
# A text that is only a URL, perhaps after a method. Unlike one within a text, it may hold spaces.
WHOLE_URL = re.compile(r"((?:[A-Z]+ )?(?i:https?)://)(.*)")
URL_IN_TEXT = re.compile(r"(://)((?:\$\{\{[\w. ]*\}\}|\S)+)")
URL_PARTS = re.compile(r"(?:([^/?#]*)@)?([^/?#]*)([^?#]*)(.*)", re.DOTALL)
# A bare word is a value, even with the padding of base64 after it.
QUERY_VALUE = re.compile(r"([?&#](?:[\w.\[\]-]+=(?=[^=&#]))?)([^&#]*)")
WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+")
SHORTEST_ECHO = 8  # A shorter value, such as a query's `1`, would blot out unrelated output.


def hidden(value: Shown, *sources: object) -> Shown:
    """A copy of a text or of any JSON value, without its credentials.

    With `sources`, the value is a text that may repeat theirs, as a reply that echoes a request
    does, and only those are taken out of it.
    """
    found: set[str] = set()

    def hide(text: str) -> str:
        bare = SCHEME.sub("", text)
        if not PLACEHOLDER.sub("", bare).strip(" :"):
            return text
        found.update((bare, bare.rpartition(":")[2]))
        return MASK

    if not sources:
        return cast(Shown, _walk(value, hide))
    _walk(list(sources), hide)
    text = cast(str, value)
    for credential in sorted(found, key=len, reverse=True):
        if len(credential) >= SHORTEST_ECHO:
            text = text.replace(credential, MASK)
    return cast(Shown, text)


def may_hold_credential(value: object) -> bool:
    """Whether a credential is typed into it, or it uses a param that is named like one."""
    params = (name for _, text in strings_in(value) for name in names_in(text, "params"))
    return hidden(value) != value or any(map(CREDENTIAL_NAME.search, params))


def _walk(value: Any, hide: Hide, name: str = "", is_header: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: _walk(item, hide, key, name == "headers") for key, item in value.items()}
    if isinstance(value, list):
        return [_walk(item, hide, name, is_header) for item in value]
    if not isinstance(value, str):
        return value
    if (is_header and name.lower() not in PLAIN_HEADERS) or CREDENTIAL_NAME.search(name):
        return hide(value)
    if whole := WHOLE_URL.fullmatch(value):
        return whole[1] + _in_url(whole[2], hide)
    value = URL_IN_TEXT.sub(lambda url: url[1] + _in_quoted_url(url[2], hide), value)
    return HEADER_IN_TEXT.sub(lambda header: header[1] + hide(header[2]), value)


def _in_quoted_url(text: str, hide: Hide) -> str:
    url = text.rstrip("\"'),;")
    return _in_url(url, hide) + text[len(url) :]


def _in_url(after_scheme: str, hide: Hide) -> str:
    parts = URL_PARTS.fullmatch(after_scheme)
    assert parts
    user, host, path, query = parts.groups()
    path = "/".join(hide(step) if _looks_random(step) else step for step in path.split("/"))
    query = QUERY_VALUE.sub(lambda pair: pair[1] + hide(pair[2]), query)
    return (f"{hide(user)}@" if user else "") + host + path + query


def _looks_random(step: str) -> bool:
    """Whether it looks like a webhook's key: long, and not made of words of ordinary length."""
    lengths = [*map(len, WORD.findall(PLACEHOLDER.sub("", step)))]
    return sum(lengths) >= 12 and (max(lengths) > 15 or sum(lengths) / len(lengths) < 3.5)
