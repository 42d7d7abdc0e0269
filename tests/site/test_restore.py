"""The steps of docs/deployment.md, with PostgreSQL's own programs."""

import shutil
import subprocess
import time

import psycopg
import pytest
from django.db import connection

from jobs.models import Run
from tests.rig.jobs import EVERY_SECOND, history, save
from tests.rig.waiting import wait_for

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("pg_dump"), reason="pg_dump is not on PATH"),
]
ENDED = "SELECT id, slot, state, output FROM jobs_run WHERE state = 'succeeded'"


@pytest.fixture
def empty_database(tickwell_env):
    with connection.cursor() as cursor:
        cursor.execute("CREATE DATABASE restored")
        yield tickwell_env["DATABASE_URL"].replace(connection.settings_dict["NAME"], "restored", 1)
        cursor.execute("DROP DATABASE restored WITH (FORCE)")


def test_a_restored_backup_fires_again_with_its_history_and_repeats_no_slot(
    nodes, target, tickwell, tickwell_env, empty_database, tmp_path
):
    job = save("job", EVERY_SECOND | {"misfire": "run_all"}, http=target.url, overlap="allow")
    original = nodes.start("a")
    wait_for(lambda: len(history(job, state="succeeded")) >= 2, "it has a history")
    kept = set(Run.objects.filter(state="succeeded").values_list("id", "slot", "state", "output"))
    dump = tmp_path / "tickwell.dump"
    subprocess.run(["pg_dump", "-Fc", "-f", dump, tickwell_env["DATABASE_URL"]], check=True)
    backed_up = time.time()
    wait_for(lambda: target.calls[-1].slot > backed_up + 2, "slots fire after the backup")
    original.kill()

    restore = ["pg_restore", "--no-owner", "--single-transaction", "-d", empty_database, dump]
    subprocess.run(restore, check=True)
    env = {"DATABASE_URL": empty_database}
    for step in (["migrate"], ["pause", "--all"]):
        assert tickwell(*step, env=env).returncode == 0
    restored = nodes.launch("a", env=env)
    wait_for(lambda: "took the lead" in restored.log, "the new node leads")
    resumed = time.time()
    assert tickwell("resume", "--all", env=env).returncode == 0
    wait_for(lambda: sum(call.slot > resumed for call in target.calls) >= 2, "it fires again")
    restored.stop()

    slots = [call.slot for call in target.calls]
    assert len(slots) == len(set(slots))
    with psycopg.connect(empty_database) as database:
        assert kept < set(database.execute(ENDED))
        options = database.execute("SELECT reloptions FROM pg_class WHERE relname = 'jobs_run'")
        assert "vacuum_truncate=off" in options.fetchone()[0]
