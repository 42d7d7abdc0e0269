"""Reads Tickwell's environment variables. An empty one counts as unset."""

import math
import os
import secrets
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured
from platformdirs import user_data_path

from jobs import secret_settings

KEY_FILE = "secret-key"
LONGEST_TIMEOUT = 86_400  # A socket refuses a far longer one.
# With fewer, one slow commit would have a healthy node declared dead.
FEWEST_HEARTBEATS_IN_A_LEASE = 3
# Clouds' metadata services, which give the machine's credentials to any caller on it.
METADATA_NETWORKS = (
    "169.254.0.0/16",  # Link-local: most clouds.
    "fe80::/10",
    "fd00:ec2::/32",  # AWS
    "fd20:ce::254",  # Google
    "168.63.129.16",  # Azure
    "100.100.100.200",  # Alibaba
    "192.0.0.192",  # Oracle
)


def home() -> Path:
    chosen = os.environ.get("TICKWELL_HOME")
    return Path(chosen).expanduser().absolute() if chosen else user_data_path("tickwell")


def database_url() -> str:
    return secret_settings.read("DATABASE_URL")


def has_database() -> bool:
    """Whether one is named, or a private one has been made. It need not be running."""
    return bool(database_url()) or os.path.isdir(home() / "database")  # noqa: PTH112


def token() -> str:
    return secret_settings.read("TICKWELL_TOKEN")


def remote_timeout() -> float:
    return min(_seconds("TICKWELL_TIMEOUT", 60), LONGEST_TIMEOUT)


def secret_key() -> str:
    """Empty if there is none, which only matters to the commands that use the database."""
    if key := secret_settings.read("TICKWELL_SECRET_KEY"):
        return key
    try:
        return "" if database_url() else (home() / KEY_FILE).read_text().strip()
    except OSError:
        return ""


def generate_secret_key() -> str:
    """Makes a key and stores it in the home folder, for use with the private database."""
    key = secrets.token_urlsafe(48)
    kept = home() / KEY_FILE
    kept.touch(mode=0o600)
    with kept.open("w") as file:
        print(key, file=file, flush=True)
        os.fsync(file)  # The database will store its fingerprint, so a crash must not lose it.
    return key


def names(variable: str) -> list[str]:
    return split(os.environ.get(variable, ""))


def split(text: str) -> list[str]:
    return text.replace(",", " ").split()


def denied_networks() -> list[IPv4Network | IPv6Network]:
    chosen = names("TICKWELL_DENIED_NETWORKS") or ["default"]
    words = {"default": METADATA_NETWORKS, "none": ()}
    try:
        return [ip_network(one) for word in chosen for one in words.get(word, [word])]
    except ValueError as error:
        raise ImproperlyConfigured(f"TICKWELL_DENIED_NETWORKS: {error}.") from None


def choice(variable: str, default: str, *others: str) -> str:
    value = os.environ.get(variable, "").lower() or default
    if value not in (default, *others):
        allowed = ", ".join((default, *others))
        raise ImproperlyConfigured(f"{variable} must be one of {allowed}, not {value!r}.")
    return value


def switch(variable: str) -> bool:
    value = os.environ.get(variable, "").lower()
    if value not in {"", "0", "false", "1", "true"}:
        raise ImproperlyConfigured(f"{variable} must be 1 or 0, not {value!r}.")
    return value in {"1", "true"}


def count(variable: str, default: int, most: int) -> int:
    text = os.environ.get(variable) or str(default)
    if not (text.isdecimal() and int(text) <= most):
        raise ImproperlyConfigured(f"{variable} must be a number from 0 to {most}, not {text!r}.")
    return int(text)


def heartbeat_and_lease() -> tuple[float, float]:
    heartbeat, lease = _seconds("TICKWELL_HEARTBEAT", 1), _seconds("TICKWELL_LEASE", 5)
    if round(lease / heartbeat, 6) < FEWEST_HEARTBEATS_IN_A_LEASE:
        raise ImproperlyConfigured(
            f"TICKWELL_LEASE ({lease:g} s) must be at least {FEWEST_HEARTBEATS_IN_A_LEASE} times "
            f"TICKWELL_HEARTBEAT ({heartbeat:g} s)."
        )
    return heartbeat, lease


def _seconds(variable: str, default: float) -> float:
    text = os.environ.get(variable) or str(default)
    try:
        seconds = float(text.removesuffix("s"))
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise ImproperlyConfigured(f"{variable} must be a number of seconds above 0, not {text!r}.")
    return seconds
