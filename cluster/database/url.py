"""From a libpq URL to Django's settings for it."""

import getpass
import os
import re
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict

from jobs import secret_settings

PASSWORD_VARIABLE = "TICKWELL_DATABASE_PASSWORD"  # For a URL that has none.

# The URL's own values go on top. None is a startup option, which PgBouncer would refuse.
DEFAULTS = {
    "application_name": "tickwell",
    "target_session_attrs": "read-write",  # Of several hosts, the one that is the main now.
    "connect_timeout": "2",  # For each host; libpq allows no less.
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
}


def database_settings(url: str) -> dict[str, Any]:
    options = DEFAULTS | _parse(url)
    user = options.pop("user", "")
    name = options.pop("dbname", "")
    if not name and "service" not in options:
        name = os.environ.get("PGDATABASE") or user or os.environ.get("PGUSER") or getpass.getuser()
    return {
        "ENGINE": "cluster.database",
        "NAME": name,
        "USER": user,
        "PASSWORD": options.pop("password", secret_settings.read(PASSWORD_VARIABLE)),
        "HOST": options.pop("host", ""),
        "PORT": options.pop("port", ""),
        "OPTIONS": options,
        "CONN_MAX_AGE": None,
        "CONN_HEALTH_CHECKS": True,
        "DISABLE_SERVER_SIDE_CURSORS": True,
    }


def _parse(url: str) -> dict[str, str]:
    # libpq's own complaint quotes the URL, password and all.
    malformed = ImproperlyConfigured(
        "DATABASE_URL is not a PostgreSQL URL such as postgresql://user:password@host:5432/name. "
        "Check the names of its parameters, and percent-encode any @, / or % in the password."
    )
    try:
        options = {key: str(value) for key, value in conninfo_to_dict(url).items()}
    except ProgrammingError:
        raise malformed from None
    # With an unencoded @ or / in a password, libpq takes a part of it for the host, the port or
    # the database's name, and its errors would then show that part.
    spilled = re.search(r"[^,]@", options.get("host", "")) or "@" in options.get("dbname", "")
    if spilled or not re.fullmatch(r"[\d,]*", options.get("port", "")):
        raise malformed
    return options
