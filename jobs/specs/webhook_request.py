"""A call of a webhook: whether its sender has the secret, and the params in its body."""

import hmac
from collections.abc import Container, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import unquote_to_bytes

from pydantic_core import to_json

from jobs.actions.signing import signature
from jobs.exceptions import Invalid, Problem, Refusal
from jobs.schedules.triggers.webhook import Scheme
from jobs.specs.json_body import parse_json
from jobs.specs.values import unstorable

LARGEST_BODY = 2**20
LARGEST_PARAMS = 2**16  # A command gets each as a variable, and Linux limits one to twice this.
TOLERANCE_SECONDS = 300  # As in the reference libraries of Standard Webhooks.
CREDENTIAL_HEADERS: dict[Scheme, str] = {
    "bearer": "Authorization",
    "github": "X-Hub-Signature-256",
    "standard": "webhook-signature",
}
ID_HEADERS: dict[Scheme, str] = {
    "bearer": "Idempotency-Key",
    "github": "X-GitHub-Delivery",
    "standard": "webhook-id",
}
_MISSING = object()


class Unverified(Refusal):
    """Its message never quotes the request: there is a row of deliveries for each message."""


@dataclass(frozen=True)
class WebhookRequest:
    headers: Mapping[str, str]  # Their names' case must not matter.
    body: bytes
    sender: str

    def offers(self, scheme: Scheme) -> bool:
        return bool(self._header(CREDENTIAL_HEADERS[scheme]))

    def verify(self, scheme: Scheme, secret: str, now: datetime) -> None:
        given, secret = self._header(CREDENTIAL_HEADERS[scheme]), secret.strip()
        if not secret:
            raise Unverified("the webhook's secret is blank")
        if not given:
            raise Unverified(f"it has no {CREDENTIAL_HEADERS[scheme]} header")
        if scheme == "bearer":
            word, _, token = given.partition(" ")
            if not (_is_same(token.strip(), secret) and word.lower() == "bearer"):
                raise Unverified("its token is wrong")
        elif scheme == "github":
            digest = hmac.digest(secret.encode(), self.body, "sha256")
            if not _is_same(given, f"sha256={digest.hex()}"):
                raise Unverified("its signature is wrong")
        else:
            self._verify_standard(given.split(), secret, now)

    def _verify_standard(self, signatures: list[str], secret: str, now: datetime) -> None:
        key, sent = self._header("webhook-id"), self._header("webhook-timestamp")
        if not (key and sent.isdecimal() and len(sent) < 20):
            raise Unverified("it lacks a webhook-id, or a webhook-timestamp in seconds")
        try:
            expected = signature(secret, key, sent, self.body)
        except ValueError as error:
            raise Unverified(str(error)) from None
        # A sender that is changing its secret signs with both.
        if not any(_is_same(each, expected) for each in signatures):
            raise Unverified("its signature is wrong")
        if abs(now.timestamp() - int(sent)) > TOLERANCE_SECONDS:
            raise Unverified(f"its timestamp is over {TOLERANCE_SECONDS // 60} minutes from now")

    def key(self, scheme: Scheme) -> str:
        """The scheme's own header comes first, so that no unsigned one replaces a signed id."""
        given = map(self._header, (ID_HEADERS[scheme], *ID_HEADERS.values()))
        return next(filter(None, given), "")

    @property
    def is_ping(self) -> bool:
        """GitHub sends one when a webhook is added."""
        return self._header("X-GitHub-Event") == "ping"

    def params(self, paths: Mapping[str, str], optional: Container[str]) -> dict[str, Any]:
        """The body is parsed only if a param is taken from it."""
        data = self._data() if paths else None
        found = {name: _follow(path, data) for name, path in paths.items()}
        params = {name: value for name, value in found.items() if value is not _MISSING}
        problems = [
            Problem(("params", name), f"the body has no {path}")
            for name, path in paths.items()
            if name not in params and name not in optional
        ]
        problems += [
            Problem(("params", place[0]), message) for place, message in unstorable(params)
        ][:1]
        if not problems and len(to_json(params)) > LARGEST_PARAMS:
            problems = [Problem(("params",), f"are larger than {LARGEST_PARAMS >> 10} kB together")]
        if problems:
            raise Invalid(problems)
        return params

    def _data(self) -> Any:
        # GitHub's default is a form with this one field. Content-Type is no guide: curl calls
        # everything a form.
        field, _, value = self.body.partition(b"=")
        if field == b"payload":
            return parse_json(unquote_to_bytes(value.partition(b"&")[0].replace(b"+", b" ")))
        return parse_json(self.body) if self.body.strip() else None

    def _header(self, name: str) -> str:
        return self.headers.get(name, "").strip(" \t")


def _is_same(header: str, expected: str) -> bool:
    """In constant time. WSGI gives a header's bytes as Latin-1."""
    return hmac.compare_digest(header.encode("latin-1", "replace"), expected.encode())


def _follow(path: str, value: Any) -> Any:
    for step in path.split("."):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        elif isinstance(value, dict) and step in value:
            value = value[step]
        else:
            return _MISSING
    return value
