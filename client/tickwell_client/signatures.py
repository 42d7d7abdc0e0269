"""Checks a call from a connection that has a `signing_secret` (Standard Webhooks)."""

import hmac
import time
from base64 import b64decode, b64encode
from collections.abc import Mapping

from tickwell_client.errors import BadSignature

HEADERS = ("webhook-id", "webhook-timestamp", "webhook-signature")


def verify_signature(
    secret: str, headers: Mapping[str, str], body: bytes, *, tolerance: float = 300
) -> str:
    """Returns the run's key, which is the same for every attempt. `body` is the raw bytes."""
    key = _key_in(secret)
    given = {name.lower(): value for name, value in headers.items()}
    for name in HEADERS:
        if not (given.get(name) and given[name].isascii()):
            raise BadSignature(f"the header {name} is missing or malformed")
    run_key, timestamp, signatures = (given[name] for name in HEADERS)
    digest = hmac.digest(key, f"{run_key}.{timestamp}.".encode() + body, "sha256")
    expected = f"v1,{b64encode(digest).decode()}"
    if not any(hmac.compare_digest(expected, each) for each in signatures.split()):
        raise BadSignature("the signature is not that of this body and secret")
    if not timestamp.isdecimal() or abs(time.time() - float(timestamp)) > tolerance:
        raise BadSignature(f"it was not signed within {tolerance:g} s of now")
    return run_key


def _key_in(secret: str) -> bytes:
    encoded = secret.strip().removeprefix("whsec_")
    try:
        key = b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise ValueError("a signing secret must be whsec_ and then base64")
    return key
