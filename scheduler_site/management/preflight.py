"""What must hold before a command uses the database: it is ours, migrated, and shares our key."""

import logging
import pkgutil
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import InterfaceError, OperationalError, connection
from django.db.migrations.recorder import MigrationRecorder
from django.utils.crypto import salted_hmac
from django.utils.text import capfirst

from cluster.database.deadlines import limit_waits
from cluster.database.faults import fault_behind
from jobs.engine.encoding import server_encoding
from jobs.exceptions import Refusal
from jobs.models.secret import cluster_keys
from scheduler_site.configuration import environment
from scheduler_site.models import KeyFingerprint

logger = logging.getLogger(__name__)

Migration = tuple[str, str]

FIRST_MIGRATION = ("scheduler_site", "0001_tickwell")
CONNECT_TIMEOUT_SECONDS = 5
CONNECT_RETRY_SECONDS = 0.25
REMINDER_SECONDS = 30
PAUSING_SECONDS = 600


def check(pauses_a_copy: bool = False, keep_connection: bool = False) -> None:
    require_key()
    limit_waits(CONNECT_TIMEOUT_SECONDS)
    try:
        if missing := missing_migrations():
            raise Refusal(
                f"The database {_address()} lacks {len(missing)} of this version's migrations. "
                "Run `tickwell migrate`."
            )
        require_cluster_key()
        if pauses_a_copy:
            from cluster.restores.pausing import pause_if_copy  # Few commands need the engine.

            limit_waits(PAUSING_SECONDS)
            pause_if_copy()
    finally:
        limit_waits(None)
        if not keep_connection:  # The command may fork.
            connection.close()


def check_when_reachable(before_each_try: Callable[[], None] = lambda: None) -> None:
    """Wait for the database, which may start later, then check it. A stop meanwhile is no error."""
    stop_signals = (signal.SIGINT, signal.SIGTERM)
    handlers = {number: signal.signal(number, lambda *_: sys.exit(0)) for number in stop_signals}
    reported, reported_at = "", 0.0
    while True:
        before_each_try()
        try:
            check(pauses_a_copy=True)
            break
        except (OperationalError, InterfaceError) as error:
            outage = describe_outage(error)
            if outage != reported or time.monotonic() > reported_at + REMINDER_SECONDS:
                logger.warning("Waiting for the database. %s", outage)
                reported, reported_at = outage, time.monotonic()
            time.sleep(CONNECT_RETRY_SECONDS)
    if reported:
        logger.info("The database is reachable.")
    for number, handler in handlers.items():
        signal.signal(number, handler)


def missing_migrations() -> set[Migration]:
    """Ours that are not applied. A newer version's are ignored, so nodes can upgrade in turn."""
    applied = set(MigrationRecorder(connection).applied_migrations())
    if applied and FIRST_MIGRATION not in applied:
        theirs = ", ".join(sorted({app for app, _ in applied}))
        raise Refusal(
            f"The database {_address()} holds another project's migrations ({theirs}), so it was "
            "left alone. Point DATABASE_URL at an empty database, or unset it for a private one."
        )
    return _known_migrations() - applied


def require_key() -> None:
    try:
        settings.SECRET_KEY  # noqa: B018
    except ImproperlyConfigured:
        if not environment.database_url():
            raise Refusal(_private_database_is_down()) from None
        raise Refusal(
            "TICKWELL_SECRET_KEY is not set. Give every machine of the cluster the same long "
            "random value, such as one from `openssl rand -hex 32`."
        ) from None


def require_cluster_key() -> None:
    if KeyFingerprint.objects.exclude(digest__in=map(key_fingerprint, cluster_keys())).exists():
        raise Refusal(
            f"This secret key is not the one that the database {_address()} was set up with. "
            "Set TICKWELL_SECRET_KEY to the cluster's key. "
            "If that is lost, see `tickwell migrate --help`."
        )


def require_utf8(is_empty: bool) -> None:
    """One that is in use already is only warned of, since a refusal would block its upgrade."""
    if (encoding := server_encoding()) == "UTF8":
        return
    problem = f"The database {_address()} has the encoding {encoding}, and Tickwell needs UTF8."
    create = "`createdb --encoding UTF8 --locale C.UTF-8 --template template0 NAME`"
    if is_empty:
        raise Refusal(f"{problem} Make one with {create}.")
    logger.warning(
        "%s A job with a character that it lacks is refused. Move the data with pg_dump to one "
        "made with %s.",
        problem,
        create,
    )


def key_fingerprint(key: str | None = None) -> str:
    return salted_hmac("tickwell.fingerprint", "", key, algorithm="sha256").hexdigest()


def describe_outage(error: Exception) -> str:
    cause = " ".join(str(error).split())
    if fault := fault_behind(error):
        return f"{capfirst(fault)} ({_address()}: {cause})"
    # A server that is running, but turns us away, says FATAL.
    if not environment.database_url() and "socket" in cause and "FATAL" not in cause:
        return _private_database_is_down()
    return f"Cannot use the database {_address()}: {cause}"


def _private_database_is_down() -> str:
    return (
        f"The private database in {settings.TICKWELL_HOME} is not running. "
        "Start it with `tickwell up`, or set DATABASE_URL to use another."
    )


def _address() -> str:
    if not environment.database_url():
        return f"in {settings.TICKWELL_HOME}"
    database = connection.settings_dict
    port = f", port {database['PORT']}" if database["PORT"] else ""
    return f"{database['NAME']!r} at {database['HOST'] or 'the default host'}{port}"


def _known_migrations() -> set[Migration]:
    """By file name, because Django's loader would import every one of them."""
    return {
        (app.label, module.name)
        for app in apps.get_app_configs()
        if app.label not in settings.MIGRATION_MODULES
        for module in pkgutil.iter_modules([str(Path(app.path, "migrations"))])
    }
