"""Signatures as the Standard Webhooks specification has them."""

import binascii
import hmac
from base64 import b64decode, b64encode


def signature(secret: str, message_id: str, timestamp: str, body: bytes) -> str:
    """Raises ValueError if the secret is not base64, with or without its prefix."""
    encoded = secret.strip().removeprefix("whsec_")
    try:
        key = b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except binascii.Error:
        key = b""
    if not key:
        raise ValueError("a signing secret must be whsec_ and then base64")
    digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{b64encode(digest).decode()}"
