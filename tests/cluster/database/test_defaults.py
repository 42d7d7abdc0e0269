"""Tickwell works the same whatever defaults the server, the database or the role has."""

import pytest
from django.db import connection

from cluster.database.statements import brief_transaction, in_one_trip


def ask(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchone()[0] if cursor.description else None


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


@pytest.mark.parametrize("weak", ["off", "local", "remote_write"])
def test_a_nodes_commit_waits_for_the_disk_and_the_standbys(default, weak):
    default("synchronous_commit", weak)
    assert in_one_trip(["SHOW synchronous_commit"], {}) == [[("on",)]]
    with brief_transaction():
        assert ask("SHOW synchronous_commit") == "on"
