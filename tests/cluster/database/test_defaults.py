"""Tickwell works the same whatever defaults the server has, and whatever it refuses."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import connection, transaction
from django.urls import reverse

from cluster.database.statements import brief_transaction, in_one_trip
from cluster.models import DatabaseServer
from jobs.models import Pool
from tests.cluster.database.conftest import ask
from tests.jobs.pages.conftest import signed_in
from tests.rig.jobs import outcome
from tests.rig.pgbouncer import pgbouncer
from tests.rig.waiting import wait_for


@pytest.fixture
def default(transactional_db):
    """Sets one for the test database. It holds for connections that are made afterwards."""
    alter = f"ALTER DATABASE {connection.settings_dict['NAME']}"

    def set_default(name, value):
        ask(f"{alter} SET {name} = '{value}'")
        connection.close()

    yield set_default
    ask(f"{alter} RESET ALL")
    connection.close()


@pytest.mark.parametrize(
    ("name", "theirs", "ours"),
    [
        ("synchronous_commit", "off", "on"),
        ("synchronous_commit", "local", "on"),
        ("synchronous_commit", "remote_write", "on"),
        ("transaction_isolation", "repeatable read", "read committed"),
        ("transaction_isolation", "serializable", "read committed"),
    ],
)
def test_every_kind_of_transaction_has_the_setting_and_the_session_keeps_none(
    default, name, theirs, ours
):
    default(name.replace("transaction", "default_transaction"), theirs)
    setting = f"SELECT current_setting('{name}')"
    assert in_one_trip([setting], {}) == [[(ours,)]]
    assert ask(setting) == ours
    for kind in (brief_transaction, transaction.atomic):
        with kind():
            assert ask(setting) == ours
    assert connection.connection.execute(setting).fetchone() == (theirs,)


def test_a_row_that_changes_during_the_wait_for_its_lock_is_no_error(default):
    default("default_transaction_isolation", "repeatable read")
    Pool.objects.create(name="pool", size=1)

    def grow():
        with closing(connection):
            return ask("UPDATE jobs_pool SET size = size + 1 RETURNING size")

    with ThreadPoolExecutor() as thread:
        with transaction.atomic():
            Pool.objects.update(size=5)
            grown = thread.submit(grow)
            wait_for(lambda: ask("SELECT count(*) FROM pg_locks WHERE NOT granted"), "it waits")
        assert grown.result() == 6


@pytest.mark.slow
def test_a_server_that_refuses_the_wal_functions_logs_nothing(elsewhere, nodes, private_database):
    as_superuser = elsewhere()
    for function in ("pg_current_wal_lsn", "pg_current_wal_flush_lsn", "pg_last_wal_receive_lsn"):
        as_superuser(f"REVOKE EXECUTE ON FUNCTION {function} FROM PUBLIC")
    logged_before = private_database.log.read_text()
    node = nodes.start("a")

    wait_for(DatabaseServer.objects.exists, "the server is noted", 10)

    assert signed_in().get(reverse("cluster")).status_code == 200
    assert "can't" not in node.log
    assert "permission denied" not in private_database.log.read_text().removeprefix(logged_before)


def test_a_node_leaves_no_listen_on_a_poolers_connections(default, nodes, private_database):
    default("log_statement", "all")
    logged_before = private_database.log.read_text()
    with pgbouncer() as port:
        url = f"postgresql://tickwell@127.0.0.1:{port}/{connection.settings_dict['NAME']}"
        node = nodes.start("a", env={"DATABASE_URL": url})
        assert outcome().state == "succeeded"
        assert node.stop() == 0

    statements = private_database.log.read_text().removeprefix(logged_before)
    assert "pg_backend_pid" in statements
    assert "LISTEN" not in statements
    assert "can't" not in node.log
