"""A dump that 0.1.0 made has nothing in it by which to know a copy."""

import psycopg
import pytest

from cluster.database.programs import versions_of
from tests.releases.conftest import load_release, new_database

PAUSED = """SELECT EXISTS (SELECT FROM jobs_pause WHERE restored_at IS NOT NULL), count(*)
FROM jobs_run WHERE state = 'running' OR state = 'waiting' AND NOT held"""
A_NODE_JOINS = (
    """INSERT INTO cluster_event (kind, node, message) VALUES ('joined', 'a', 'joined')"""
)


@pytest.fixture
def copy(private_database, service, tmp_path):
    with new_database(private_database, "copy", tmp_path / "home") as database:
        load_release(database, service)
        yield database


def is_paused_with_nothing_ready(database):
    with psycopg.connect(database.url) as connection:
        return connection.execute(PAUSED).fetchone() == (True, 0)


def test_the_migration_of_a_restored_dump_pauses_it(copy):
    copy.tickwell("migrate")

    assert is_paused_with_nothing_ready(copy)
    assert "open/lost" in copy.tickwell("held", "--kind", "started")


def test_a_database_that_was_restored_and_then_used_is_upgraded_with_no_pause(copy):
    with psycopg.connect(copy.url) as connection:
        connection.execute(A_NODE_JOINS)

    copy.tickwell("migrate")

    assert not any(pause["restored_at"] for pause in copy.rows()["jobs_pause"])


@pytest.mark.skipif(not versions_of("pg_dump"), reason="pg_dump is not installed")
def test_a_backup_from_before_the_upgrade_replaces_a_newer_database(copy, tmp_path):
    backup = tmp_path / "before.dump"
    copy.tickwell("backup", backup)
    copy.tickwell("migrate")
    copy.tickwell("resume", "--all")
    copy.tickwell("delete", "default/tick")

    copy.tickwell("restore", backup, "--replace")

    assert is_paused_with_nothing_ready(copy)
    assert "default/tick" in copy.tickwell("jobs")
