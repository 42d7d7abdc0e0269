import signal
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from tests.cluster.database.loopback import proxy_to_test_database, unused_port

USES_THE_DATABASE = "clearsessions"


def refusal(result):
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr


def tables(url):
    with psycopg.connect(url) as database:
        return {name for (name,) in database.execute("SELECT relname FROM pg_stat_user_tables")}


@pytest.mark.parametrize("command", [USES_THE_DATABASE, "migrate"])
def test_an_unreachable_database_is_named_without_its_password(tickwell, command):
    port = unused_port()
    url = f"postgresql://app:hunter2@127.0.0.1:{port}/jobs"

    message = refusal(tickwell(command, env={"DATABASE_URL": url}))

    assert f"'jobs' at 127.0.0.1, port {port}" in message
    assert "Connection refused" in message
    assert "hunter2" not in message


@pytest.mark.parametrize("key", ["", "given"])
def test_a_private_database_that_is_not_running_points_to_up(tickwell, key):
    result = tickwell(USES_THE_DATABASE, env={"DATABASE_URL": "", "TICKWELL_SECRET_KEY": key})
    assert "is not running. Start it with `tickwell up`" in refusal(result)


def test_a_shared_database_needs_a_key(tickwell):
    result = tickwell("web", env={"TICKWELL_SECRET_KEY": ""})
    assert "TICKWELL_SECRET_KEY is not set" in refusal(result)


def test_another_key_is_refused_until_it_replaces_the_clusters(tickwell):
    other = {"TICKWELL_SECRET_KEY": "another"}
    assert tickwell("migrate").returncode == 0
    for command in (USES_THE_DATABASE, "migrate", "web"):
        assert "secret key is not the one" in refusal(tickwell(command, env=other))

    assert tickwell("migrate", "--replace-key", env=other).returncode == 0

    assert tickwell(USES_THE_DATABASE, env=other).returncode == 0
    assert "secret key is not the one" in refusal(tickwell(USES_THE_DATABASE))


def test_a_database_that_is_not_migrated_points_to_migrate(tickwell, empty_database):
    result = tickwell(USES_THE_DATABASE, env={"DATABASE_URL": empty_database})
    assert "Run `tickwell migrate`" in refusal(result)


def test_a_plan_changes_nothing(tickwell, empty_database):
    assert (
        "Create model" in tickwell("migrate", "--plan", env={"DATABASE_URL": empty_database}).stdout
    )
    assert tables(empty_database) == set()


def test_another_projects_database_is_left_alone(tickwell, empty_database):
    with psycopg.connect(empty_database) as theirs:
        theirs.execute(
            "CREATE TABLE django_migrations AS "
            "SELECT 1 AS id, 'jobs' AS app, '0001_initial' AS name, now() AS applied"
        )
    for command in ([USES_THE_DATABASE], ["migrate"], ["up", "--port", 0]):
        message = refusal(tickwell(*command, env={"DATABASE_URL": empty_database}))
        assert "another project's migrations (jobs)" in message
    assert tables(empty_database) == {"django_migrations"}


def test_a_newer_versions_migrations_are_accepted(tickwell):
    recorder = MigrationRecorder(connection)
    newer = [("jobs", "9999_future"), ("future_app", "0001_initial")]
    for migration in newer:
        recorder.record_applied(*migration)
    try:
        assert tickwell(USES_THE_DATABASE).returncode == 0
        assert tickwell("migrate").returncode == 0
    finally:
        for migration in newer:
            recorder.record_unapplied(*migration)


def test_several_machines_may_migrate_at_once(tickwell, empty_database):
    env = {"DATABASE_URL": empty_database}
    with ThreadPoolExecutor() as machines:
        results = list(machines.map(lambda _: tickwell("migrate", env=env), range(3)))

    assert [(result.returncode, result.stderr) for result in results] == [(0, "")] * 3
    assert tickwell(USES_THE_DATABASE, env=env).returncode == 0
    assert not [table for table in tables(empty_database) if table.startswith("django_q")]


def test_a_server_waits_for_its_database(serve):
    with proxy_to_test_database() as proxy:
        proxy.stall()
        web = serve("web", "--port", 0, env={"DATABASE_URL": proxy.url})
        assert "timeout" in web.says("Waiting for the database")
        proxy.restore()
        assert web.url.startswith("http://127.0.0.1:")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_server_that_is_waiting_stops_cleanly(serve, stop):
    web = serve("web", env={"DATABASE_URL": f"postgresql://127.0.0.1:{unused_port()}/jobs"})
    web.says("Waiting for the database")
    web.process.send_signal(stop)
    assert web.process.wait(20) == 0
    assert "Traceback" not in web.output
