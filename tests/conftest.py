"""Each test run has a private PostgreSQL of its own, and ignores the caller's configuration."""

import os
import secrets
import subprocess
import tempfile
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import Mock
from urllib.parse import urlsplit

import django
import pytest
from django.conf import settings
from django.db import connection

from cluster.database.private import PrivateDatabase
from cluster.database.url import database_settings
from tests.rig.processes import TICKWELL

for variable in list(os.environ):
    if variable.startswith(("DATABASE_URL", "TICKWELL_", "PG", "OTEL_", "TRACEPARENT")):
        del os.environ[variable]

home = tempfile.TemporaryDirectory(prefix="tickwell-tests-")
os.environ.update(
    DJANGO_SETTINGS_MODULE="scheduler_site.settings",
    TICKWELL_HOME=home.name,
    TICKWELL_SECRET_KEY=secrets.token_urlsafe(),
)
django.setup()
os.environ["TICKWELL_SECRET_KEY"] = settings.SECRET_KEY  # A parallel worker loaded it earlier.
# Quick for users made here, and still able to check one made by a child process.
settings.PASSWORD_HASHERS = [
    "django.contrib.auth.hashers.MD5PasswordHasher",
    *settings.PASSWORD_HASHERS,
]

pytest_plugins = ["tests.rig.fixtures", "tests.rig.commands"]


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="for CI, which has every program")
    parser.addoption("--through-pgbouncer", action="store_true", help="for nodes and commands")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A browser, a broker or a JVM takes long to start, whichever test needs it."""
    for item in items:
        if {"chromium", "rabbitmq", "store"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--fail-on-skip") and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_unconfigure():
    home.cleanup()


@pytest.fixture(scope="session")
def private_database():
    with PrivateDatabase(Path(home.name)) as database:
        yield database


@pytest.fixture(scope="session")
def django_db_modify_db_settings(private_database):
    connection.settings_dict.update(database_settings(private_database.url))


@pytest.fixture(scope="session", autouse=True)
def quick_flush():
    """Django's TRUNCATE, and making its permissions again, take longer than most tests."""
    kept = {"auth_permission", "django_content_type"}

    def delete_rows(_self, _style, tables, **_options):
        return [";".join(f"DELETE FROM {table}" for table in set(tables) - kept)]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(connection.ops), "sql_flush", delete_rows)
        patch.setattr("django.core.management.commands.flush.emit_post_migrate_signal", Mock())
        yield


@pytest.fixture
def pooler_port(request, transactional_db):
    from tests.rig.pgbouncer import pgbouncer

    with pgbouncer() if request.config.getoption("--through-pgbouncer") else nullcontext() as port:
        yield port


@pytest.fixture
def tickwell_env(transactional_db, private_database, pooler_port, tmp_path):
    """The environment in which a child `tickwell` process uses the test database."""
    query = urlsplit(private_database.url).query
    if pooler_port:
        query = f"host=127.0.0.1&port={pooler_port}"
    return {
        **os.environ,
        "DATABASE_URL": "postgresql://{USER}@/{NAME}?".format(**connection.settings_dict) + query,
        "TICKWELL_HOME": str(tmp_path / "home"),
    }


@pytest.fixture
def tickwell(tickwell_env):
    """Runs a command to its end. `env` goes on top of `tickwell_env`; "" unsets a variable."""

    def run(*arguments, env=None, timeout=60, **options):
        return subprocess.run(
            [TICKWELL, *map(str, arguments)],
            env=tickwell_env | (env or {}),
            capture_output=True,
            text=True,
            timeout=timeout,
            **options,
        )

    return run
