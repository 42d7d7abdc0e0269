"""A database that 0.1.0 wrote, loaded and upgraded. v0_1_0/write.py says how it was made.

No time in it is moved, so each test meets a cluster that has been down since that day. Whatever
must still be there or still be valid was given a century, and whatever must fire has a fixed slot.
"""

import json
import os
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest
from django.test import Client
from psycopg.conninfo import make_conninfo

from tests.cluster.database.elsewhere import models_in
from tests.rig.processes import TICKWELL
from tests.rig.target import Target

RELEASE = Path(__file__).with_name("v0_1_0")
FACTS = SimpleNamespace(**json.loads((RELEASE / "facts.json").read_text()))


class Database:
    def __init__(self, name, url, home):
        self.name, self.url = name, url
        self.env = os.environ | {
            "DATABASE_URL": url,
            "TICKWELL_HOME": str(home),
            "TICKWELL_SECRET_KEY": FACTS.secret_key,
        }

    def tickwell(self, *arguments, stdin=None):
        command = [TICKWELL, *map(str, arguments)]
        done = subprocess.run(command, env=self.env, input=stdin, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def rows(self):
        """Every row of every table, as its columns' values by name."""
        with psycopg.connect(self.url) as connection:
            tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
            return {
                table: [row for (row,) in connection.execute(f"SELECT to_jsonb(t) FROM {table} t")]
                for (table,) in connection.execute(tables).fetchall()
            }


@contextmanager
def new_database(server, name, home, template="template0"):
    with psycopg.connect(server.url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        yield Database(name, make_conninfo(server.url, dbname=name), home)
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="package")
def service():
    """Stands in for the service that the released jobs called. It holds no call up."""
    with closing(Target()) as target:
        target.release()
        target.address = target.url.removeprefix("http://")
        yield target


def load_release(database, service):
    dump = (RELEASE / "database.sql").read_text().replace(FACTS.service, service.address)
    with psycopg.connect(database.url) as connection:
        connection.execute(dump)


@pytest.fixture(scope="package")
def migrated(private_database, service, tmp_path_factory):
    """Loaded and migrated once. `as_released` has its rows from before the migration."""
    with new_database(private_database, "migrated", tmp_path_factory.mktemp("home")) as database:
        load_release(database, service)
        with psycopg.connect(database.url) as connection:
            # It stands for the original, which no one transaction wrote, and must not be paused.
            connection.execute("UPDATE django_migrations SET app = app WHERE name = '0001_initial'")
        database.as_released = database.rows()
        database.tickwell("migrate")
        yield database


@pytest.fixture
def upgraded(migrated, private_database, django_db_blocker, settings, tmp_path):
    """A copy for one test to change. The models and the pages of this process use it too."""
    settings.SECRET_KEY = FACTS.secret_key
    with (
        new_database(private_database, "upgraded", tmp_path / "home", migrated.name) as database,
        django_db_blocker.unblock(),
        models_in(database.url),
    ):
        yield database


@pytest.fixture
def exported(service):
    return (RELEASE / "exported.yaml").read_text().replace(FACTS.service, service.address)


def with_token(name):
    return Client(headers={"Authorization": f"Bearer {FACTS.tokens[name]}"})
