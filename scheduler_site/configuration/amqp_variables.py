"""Reads the environment variables that concern RabbitMQ."""

import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from jobs import secret_settings
from scheduler_site.configuration.environment import split, switch

PORTS = {"amqp": 5672, "amqps": 5671}
KINDS = ("schedule", "unschedule", "result")
LONGEST_NAME = 200  # In bytes. AMQP allows 255, and some names get a suffix.


@dataclass(frozen=True)
class Messaging:
    url: str = field(repr=False)
    address: str  # The URL without the credentials.
    queue: str
    exchanges: dict[str, str]  # The kind of message that each carries.
    trendyol: bool
    applications: dict[str, str] = field(repr=False)


def read() -> Messaging:
    url, queue = secret_settings.read("TICKWELL_AMQP_URL"), _name("QUEUE", "tickwell")
    exchanges = {_name(kind.upper(), f"{queue}.{kind}"): kind for kind in KINDS}
    if len(exchanges) < len(KINDS):
        raise ImproperlyConfigured(
            "TICKWELL_AMQP_SCHEDULE, _UNSCHEDULE and _RESULT must name three different exchanges."
        )
    trendyol = switch("TICKWELL_TRENDYOL")
    return Messaging(url, url and _address(url), queue, exchanges, trendyol, _applications())


def _name(suffix: str, default: str) -> str:
    name = os.environ.get(f"TICKWELL_AMQP_{suffix}") or default
    if len(name.encode()) > LONGEST_NAME:
        raise ImproperlyConfigured(f"TICKWELL_AMQP_{suffix} is longer than {LONGEST_NAME} bytes.")
    return name


def _address(url: str) -> str:
    """No error quotes the URL: in a malformed one, any part may be the password."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port or PORTS[parts.scheme]
        if parts.scheme in PORTS and host and url.count("@") == parts.netloc.count("@"):
            return f"{f'[{host}]' if ':' in host else host}:{port}{parts.path.rstrip('/')}"
    except (ValueError, KeyError):
        pass
    raise ImproperlyConfigured(
        "TICKWELL_AMQP_URL must look like amqp://user:password@host:5672/vhost, "
        "with any / ? # or @ in a part percent-encoded."
    )


def _applications() -> dict[str, str]:
    entries = split(secret_settings.read("TICKWELL_TRENDYOL_APPLICATIONS"))
    pairs = [entry.partition("=") for entry in entries]
    for position, (name, _, url) in enumerate(pairs, 1):
        if not name or not url.startswith(("http://", "https://")):
            raise ImproperlyConfigured(
                f"TICKWELL_TRENDYOL_APPLICATIONS: entry {position} must look like "
                "orders=http://orders:8080."
            )
    return {name: url for name, _, url in pairs}
