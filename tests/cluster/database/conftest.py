import secrets
import subprocess
from contextlib import ExitStack, closing
from functools import partial
from types import SimpleNamespace
from urllib.parse import urlsplit

import psycopg
import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from psycopg.conninfo import conninfo_to_dict

from cluster.database.launching import server_user
from cluster.database.private import PrivateDatabase
from tests.cluster.database.elsewhere import models_in
from tests.rig.proxy import Proxy
from tests.rig.waiting import wait_for


def ask(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchone()[0] if cursor.description else None


@pytest.fixture
def elsewhere(tickwell_env, private_database):
    """Makes a database of the test's own, whose owner is no superuser, for this process and for
    the commands and nodes that it starts. What it returns runs a statement there as a superuser.
    """
    name = f"other_{secrets.token_hex(4)}"
    with ExitStack() as cleanup:
        connect = partial(psycopg.connect, private_database.url, autocommit=True)
        admin = cleanup.enter_context(connect())

        def create(encoding="UTF8", migrated=True):
            with (private_database.data / "pg_hba.conf").open("a") as rules:
                print(f"local {name} {name} trust", file=rules)
            admin.execute("SELECT pg_reload_conf()")
            admin.execute(f"CREATE ROLE {name} LOGIN")
            admin.execute(
                f"CREATE DATABASE {name} OWNER {name} ENCODING {encoding} LOCALE 'C' "
                "TEMPLATE template0"
            )
            cleanup.callback(admin.execute, f"DROP DATABASE {name} WITH (FORCE)")
            url = f"postgresql://{name}@/{name}?{urlsplit(private_database.url).query}"
            tickwell_env["DATABASE_URL"] = url
            cleanup.enter_context(models_in(url))
            if migrated:  # Not by the command, which refuses some encodings.
                executor = MigrationExecutor(connection)
                executor.migrate(executor.loader.graph.leaf_nodes())
            return cleanup.enter_context(connect(dbname=name)).execute

        yield create


class Host:
    """A private database, reached over loopback through a proxy."""

    def __init__(self, database, cleanup):
        self.database = cleanup.enter_context(database)
        self.socket = conninfo_to_dict(database.url)["host"]
        self.proxy = cleanup.enter_context(closing(Proxy(f"{self.socket}/.s.PGSQL.5432")))
        self.address = f"127.0.0.1:{self.proxy.port}"

    def ask(self, sql):
        with psycopg.connect(self.database.url, autocommit=True) as direct:
            cursor = direct.execute(sql)
            return cursor.fetchone()[0] if cursor.description else None

    def set(self, name, value):
        self.ask(f"ALTER SYSTEM SET {name} = '{value}'")
        self.ask("SELECT pg_reload_conf()")
        wait_for(lambda: self.ask(f"SHOW {name}") == value, f"{name} is {value}")

    def admit(self, rule, user, role):
        for name, line in (("pg_hba.conf", rule), ("pg_ident.conf", f'owner "{user}" {role}')):
            with (self.database.data / name).open("a") as file:
                print(line, file=file)
        self.ask("SELECT pg_reload_conf()")

    def admit_standbys(self):
        self.admit("local replication tickwell peer map=owner", server_user().pw_name, "tickwell")

    def promote(self):
        assert self.ask("SELECT pg_promote()")


@pytest.fixture
def pair(transactional_db, tmp_path):
    """Someone else's replication: a main and an asynchronous standby, with no witness."""
    first, second = (PrivateDatabase(tmp_path / name) for name in ("main", "standby"))
    with first:
        second.home.mkdir()
    subprocess.run(["cp", "-Rp", first.data, second.data], check=True)
    (second.data / "standby.signal").touch()
    with ExitStack() as cleanup:
        main, standby = Host(first, cleanup), Host(second, cleanup)
        main.admit_standbys()
        standby.set("primary_conninfo", f"host={main.socket} user=tickwell application_name=copy")
        streams = "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'"
        wait_for(lambda: main.ask(streams), "the standby follows")
        url = f"postgresql://tickwell@{main.address},{standby.address}/tickwell"
        yield SimpleNamespace(main=main, standby=standby, url=url)
