"""A database that has run out of disk or connections is called that, wherever health is shown."""

from pathlib import Path

import pytest
from django.core.management import call_command
from django.db import connection
from django.urls import reverse

from cluster.models import Node
from jobs.exceptions import Refusal
from tests.cluster.database.conftest import ask, elsewhere  # noqa: F401
from tests.cluster.monitoring.test_health import status
from tests.jobs.pages.conftest import signed_in
from tests.rig.engine import node

DISK_FULL, NO_CONNECTIONS = "the database's disk is full", "the database has no free connection"


@pytest.fixture
def full_disk(transactional_db, private_database):
    """The temporary files that the server makes for this connection are all /dev/full."""
    connection.close()
    folder, pid = private_database.data / "base/pgsql_tmp", ask("SELECT pg_backend_pid()")
    ask("SELECT count(*) FROM generate_series(1, 500000)")  # So that the server makes the folder.
    links = [folder / f"pgsql_tmp{pid}.{number}" for number in range(20)]
    for link in links:
        link.symlink_to(Path("/dev/full"))
    yield
    connection.close()
    for link in links:
        link.unlink(missing_ok=True)


def test_a_full_disk_is_named_though_heartbeats_get_through(full_disk, client):
    alive = node()
    assert status(client, "/healthz") == (503, DISK_FULL)
    assert status(client, "/readyz") == (200, "ok")  # The pages are how people find out.
    assert "disk is full" in signed_in().get(reverse("cluster")).text
    with pytest.raises(Refusal, match=DISK_FULL):
        call_command("health", alive.name)


def test_so_is_one_that_only_the_nodes_run_into(transactional_db, client):
    node()
    assert status(client, "/healthz") == (200, "ok")
    failure = {"loop": "plan runs", "seconds": 12, "error_type": "DiskFull", "cause": "no space"}
    Node.objects.update(failing_loops=[failure])
    assert status(client, "/healthz") == (503, DISK_FULL)


def test_having_no_free_connection_is_named_with_one_and_without(elsewhere, client, tickwell):  # noqa: F811
    as_superuser, browser = elsewhere(), signed_in()
    browser.raise_request_exception = False
    limit = f"ALTER ROLE {connection.settings_dict['USER']} CONNECTION LIMIT"
    as_superuser(f"{limit} 2")
    assert status(client, "/healthz") == (200, "ok")

    as_superuser(f"{limit} 1")
    assert status(client, "/healthz") == (503, NO_CONNECTIONS)
    assert "has no free connection" in browser.get(reverse("cluster")).text
    assert "has no free connection" in tickwell("health", "a").stderr

    as_superuser(f"{limit} 0")
    connection.close()
    assert status(client, "/healthz") == status(client, "/readyz") == (503, NO_CONNECTIONS)
    page = browser.get(reverse("cluster"))
    assert (page.status_code, "has no free connection" in page.text) == (503, True)
    assert page["Tickwell-Fault"] == "The database has no free connection."
