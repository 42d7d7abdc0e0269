"""Hides credentials that were typed straight into a job, where a secret should have been used.

A credential can have any name, so a header's or a query's value is hidden unless it is known to
be harmless. `Actor.shown` decides from whom.
"""

import json
import re
from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar, cast
from urllib.parse import unquote

from jobs.actions.masking import Masker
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
LOGIN = re.compile(r'[^:\s"]*:(?!//)(.+)')  # user:password
# A line of a settings file, or a part of a connection string.
SETTING = re.compile(r"""(?<![\w.-])([\w.-]++) *[=:] *("[^"]*"|'[^']*'|[^\s;]+)""")
SHORTEST_ECHO = 8  # A shorter value, such as a query's `1`, would blot out unrelated output.
SHORTEST_PASSWORD = 4


def hidden(value: Shown, *sources: object) -> Shown:
    """A copy of a text or of any JSON value, without its credentials.

    With `sources`, the value is a text that may repeat theirs, as a reply that echoes a request
    does, and only those are taken out of it.
    """
    if not sources:
        return cast(Shown, _walk(value, lambda text: MASK if _is_typed(text) else text))
    masker = Masker(_credentials_in(list(sources)), MASK)
    return cast(Shown, masker.masked(cast(str, value).encode()).decode())


def parts_of_secret(secret: str) -> set[str]:
    """The secret, and what a program may print of it alone: a line, a URL's password, a field."""
    settings = [{name: value.strip("\"'")} for name, value in SETTING.findall(secret)]
    parts = {secret, *_forms_of(secret), *_credentials_in([secret, settings])}
    with suppress(ValueError, RecursionError):
        parts |= _credentials_in(json.loads(secret))
    lines = (line.strip() for part in parts for line in part.splitlines())
    return parts | {line for line in lines if len(line) >= SHORTEST_ECHO}


def _is_typed(text: str) -> bool:
    return bool(PLACEHOLDER.sub("", SCHEME.sub("", text)).strip(" :"))


def _credentials_in(value: object) -> set[str]:
    found: set[str] = set()

    def note(text: str) -> str:
        if _is_typed(text):
            found.update(_forms_of(text))
        return text

    _walk(value, note)
    return found


def _forms_of(credential: str) -> Iterator[str]:
    """What a service that is sent it may quote: without its scheme, decoded, or its password."""
    bare = SCHEME.sub("", credential)
    forms = {bare, unquote(bare)}
    if credential.lower().startswith("basic "):
        with suppress(ValueError):
            forms.add(b64decode(bare, validate=True).decode())
    for form in forms:
        if len(form) >= SHORTEST_ECHO:
            yield form
        if (login := LOGIN.fullmatch(form)) and len(login[1]) >= SHORTEST_PASSWORD:
            yield login[1]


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
