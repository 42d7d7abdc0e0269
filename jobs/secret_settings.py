"""The settings that hold secrets. Each is given as NAME, or in the file that NAME_FILE names.

What is read from a file is never put in the environment, where child processes would find it.
"""

import os
from functools import cache
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured

NAMES = (
    "DATABASE_URL",
    "TICKWELL_ADMIN_PASSWORD",
    "TICKWELL_AMQP_URL",
    "TICKWELL_DATABASE_PASSWORD",
    "TICKWELL_OIDC_CLIENT_SECRET",
    "TICKWELL_OLD_SECRET_KEY",
    "TICKWELL_SECRET_KEY",
    "TICKWELL_TOKEN",
    "TICKWELL_TRENDYOL_APPLICATIONS",  # Its URLs may have passwords.
)
LONGEST_FILE = 64 * 1024
_from_files: set[str] = set()


def read(name: str) -> str:
    """Empty if it is not set."""
    assert name in NAMES, name
    value, path = os.environ.get(name, ""), os.environ.get(f"{name}_FILE")
    if value and path:
        raise ImproperlyConfigured(f"Both {name} and {name}_FILE are set. Keep one of them.")
    return _contents(f"{name}_FILE", path) if path else value


def values_from_files() -> frozenset[str]:
    """Those that this process has read."""
    return frozenset(_from_files)


@cache  # A file that is replaced must not give one process two keys, or two databases.
def _contents(variable: str, path: str) -> str:
    """No error quotes the path: someone may have put the secret itself there."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(LONGEST_FILE + 1)
    except OSError as error:
        raise ImproperlyConfigured(
            f"Cannot read the file that {variable} names: {error.strerror}."
        ) from None
    except UnicodeDecodeError:
        raise ImproperlyConfigured(f"The file that {variable} names is not UTF-8 text.") from None
    if len(text) > LONGEST_FILE or "\0" in text:
        raise ImproperlyConfigured(f"The file that {variable} names is not a short text.")
    # Taken as unset, an empty DATABASE_URL_FILE would quietly choose the private database.
    if not text.strip():
        raise ImproperlyConfigured(f"The file that {variable} names is empty.")
    value = text.rstrip("\n")
    _from_files.add(value)
    return value
