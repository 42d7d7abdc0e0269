"""Health means progress, and an upgrade goes node by node."""

from contextlib import closing, contextmanager

import pytest
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from cluster.database.url import database_settings
from cluster.models import Event
from jobs.models import Run
from jobs.operations.secrets import set_secret
from tests.rig.engine import go_back, lead, node
from tests.rig.jobs import (
    ADMIN,
    EVERY_SECOND,
    ended,
    history,
    in_seconds,
    outcome,
    reaches,
    save,
    start,
)
from tests.rig.nodes import QUICK
from tests.rig.waiting import wait_for


@contextmanager
def migrated(forwards, backwards):
    recorder = MigrationRecorder(connection)
    with connection.cursor() as cursor:
        cursor.execute(forwards)
        recorder.record_applied("jobs", "9999_of_a_newer_version")
        try:
            yield
        finally:
            cursor.execute(backwards)
            recorder.record_unapplied("jobs", "9999_of_a_newer_version")


def status(client, path):
    response = client.get(path)
    return response.status_code, response.json()["status"]


def test_the_cluster_is_unhealthy_while_due_work_makes_no_progress(transactional_db, client):
    save("job", {"every": "1h"})
    assert status(client, "/healthz") == (200, "ok")

    go_back(hours=1, seconds=30)
    assert status(client, "/healthz") == (
        503,
        "slots are overdue, and no scheduler is planning them",
    )
    lead()
    assert status(client, "/healthz") == (503, "runs are overdue, and no worker is taking them")
    assert status(client, "/readyz") == (200, "ok")
    node()
    assert status(client, "/healthz") == (200, "ok")


@pytest.mark.parametrize("outage", ["refuse", "stall"])
def test_a_server_is_not_ready_without_its_database_and_recovers(proxy, client, outage):
    usual = dict(connection.settings_dict)
    connection.close()
    connection.settings_dict.update(database_settings(proxy.env["DATABASE_URL"]))
    try:
        assert status(client, "/readyz") == (200, "ok")
        getattr(proxy, outage)()
        assert status(client, "/readyz") == (503, "no writable database answers")
        proxy.restore()
        assert status(client, "/readyz") == (200, "ok")
    finally:
        connection.close()
        connection.settings_dict.update(usual)


def test_the_health_command_follows_the_node(nodes, tickwell):
    assert "no node is called 'a'" in tickwell("health", "a").stderr
    running = nodes.start("a")
    assert tickwell("health", "a").returncode == 0

    running.stop()

    stopped = tickwell("health", "a")
    assert (stopped.returncode, stopped.stderr) == (1, "a is stopped\n")


@pytest.mark.slow
def test_a_node_that_beats_but_cannot_claim_is_unhealthy_and_gives_up_the_lead(nodes, tickwell):
    stuck = nodes.start("a")
    set_secret(ADMIN, "TOKEN", "value")
    job = save(shell={"command": "true", "env": {"T": "${{ secrets.TOKEN }}"}})
    assert nodes.leader() is stuck
    with closing(connection.copy()) as holder, holder.cursor() as cursor:
        cursor.execute("BEGIN; LOCK jobs_secret")
        start(job)

        wait_for(lambda: stuck.row.trouble, "it reports trouble")

        assert "not been able to claim" in tickwell("health", "a").stderr
        wait_for(Event.objects.filter(kind="lost_lead").exists, "it gives up the lead")
    assert ended(Run.objects.get()).state == "succeeded"
    wait_for(lambda: stuck.row.leader and not stuck.row.trouble, "it works again")


@pytest.mark.slow
def test_a_leader_whose_planning_keeps_failing_gives_up_the_lead(nodes):
    stuck = nodes.start("a")
    assert nodes.leader() is stuck
    nodes.start("b")
    job = save("tick", EVERY_SECOND | {"starts_at": in_seconds(16)})
    refuse_runs = """
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
        CREATE TRIGGER refuse BEFORE INSERT ON jobs_run FOR EACH ROW EXECUTE FUNCTION refuse()"""

    with migrated(refuse_runs, "DROP FUNCTION refuse CASCADE"):
        wait_for(Event.objects.filter(kind="lost_lead").exists, "it gives up the lead", 30)

    assert "not been able to plan" in Event.objects.filter(kind="lost_lead").first().message
    wait_for(lambda: history(job, state="succeeded"), "it plans again")


def test_a_node_that_cannot_work_with_the_schema_says_so_and_claims_nothing(nodes, tickwell):
    old = nodes.start("a", env=QUICK)
    job = save()
    add = "ALTER TABLE jobs_pool ADD COLUMN colour text NOT NULL"

    with migrated(add, "ALTER TABLE jobs_pool DROP COLUMN colour"):
        wait_for(lambda: old.row.trouble, "it notices")
        run = start(job)
        beat = old.row.last_heartbeat
        wait_for(lambda: (old.row.last_heartbeat - beat).total_seconds() > 1.2, "it has polled")

        assert Run.objects.get().state == "waiting"
        assert "can't work with this schema (jobs_pool.colour is new)" in old.log
        assert "upgrade it" in tickwell("health", "a").stderr

    assert ended(run).state == "succeeded"


def test_a_rolling_upgrade_loses_nothing(nodes, tickwell, target):
    old = nodes.start_all("a", "b")
    first = in_seconds(1)
    save("tick", EVERY_SECOND | {"starts_at": first}, http=target.url)
    long = save("long", shell="sleep 3", nodes=["a"])
    reaches(start(long), "running")
    add = "ALTER TABLE jobs_run ADD COLUMN colour text NOT NULL DEFAULT ''"

    with migrated(add, "ALTER TABLE jobs_run DROP COLUMN colour"):
        for each in old:
            assert tickwell("drain", each.name, "--wait").returncode == 0
            assert each.stop() == 0
            nodes.start(each.name)
        assert outcome().state == "succeeded"
        wait_for(lambda: len(target.calls) > 3, "it goes on")

    assert [run.state for run in history(long)] == ["succeeded"]
    slots = [call.slot - first.timestamp() for call in target.calls]
    assert slots == list(range(len(slots)))
    assert not Run.objects.filter(state__in=("lost", "skipped", "missed")).exists()
