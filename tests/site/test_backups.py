"""`tickwell backup` and `tickwell restore`."""

import signal
import stat
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil
import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from cluster.restores import origin
from jobs.exceptions import Refusal
from jobs.management.progress import Work
from jobs.models import Job, Pause, Secret
from jobs.operations.secrets import set_secret
from scheduler_site.management import backups, preflight
from scheduler_site.models import KeyFingerprint
from tests.cluster.database.conftest import ask, elsewhere  # noqa: F401
from tests.rig.commands import only_url_and_token
from tests.rig.jobs import ADMIN, save, start
from tests.rig.pgbouncer import pgbouncer
from tests.rig.processes import TICKWELL, is_running
from tests.rig.stack import running_stack
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.slow

OTHER_KEY = {"TICKWELL_SECRET_KEY": "another"}
SET_ASIDE = f"SELECT count(*) FROM pg_namespace WHERE nspname LIKE '{backups.SET_ASIDE}%'"


@pytest.fixture
def backup(elsewhere, tmp_path):  # noqa: F811
    """It has the job `saved`. The database, whose owner is no superuser, also has `later`."""
    elsewhere()
    KeyFingerprint.objects.create(digest=preflight.key_fingerprint())
    start(save("saved"))
    set_secret(ADMIN, "KEY", "a value")
    backups.back_up(file := tmp_path / "a backup", Work("", None))
    save("later")
    return file


def is_unchanged():
    names = sorted(Job.objects.values_list("name", flat=True))
    return (names, origin.is_original(), ask(SET_ASIDE)) == (["later", "saved"], True, 0)


def test_a_restore_replaces_jobs_only_when_told_to_and_leaves_the_cluster_paused(backup, tickwell):
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert "--replace" in tickwell("restore", backup).stderr
    assert is_unchanged()

    done = tickwell("restore", backup, "--replace")

    assert done.stdout.endswith("The cluster is paused, with 1 run held.\n"), done.stderr
    assert [job.name for job in Job.objects.all()] == ["saved"]
    assert Pause.objects.get().restored_at
    assert (Secret.objects.get(name="KEY").reveal(), ask(SET_ASIDE)) == ("a value", 0)
    assert save("new")


def test_it_needs_the_backups_key_or_leave_to_do_without(backup, tickwell):
    refused = tickwell("restore", backup, "--replace", env=OTHER_KEY)
    assert "needs the secret key of the cluster that the backup is from" in refused.stderr
    assert is_unchanged()

    assert tickwell("restore", backup, "--replace", "--replace-key", env=OTHER_KEY).returncode == 0
    assert "saved" in tickwell("jobs", env=OTHER_KEY).stdout


def test_a_restore_that_fails_at_any_stage_loses_nothing(backup, monkeypatch, tmp_path):
    def refusal(file):
        with pytest.raises((Refusal, OSError)) as refused:
            backups.restore(file, True, False, Work("", None))
        assert is_unchanged()
        return str(refused.value)

    def cannot_migrate(*_, **__):
        raise Refusal("a migration failed")

    damaged = tmp_path / "damaged"
    assert "No such file" in refusal(damaged)
    damaged.write_text("--\n-- PostgreSQL database dump\n--\n\n" * 50)
    assert "use psql" in refusal(damaged)
    damaged.write_bytes(backup.read_bytes()[:-20])  # In the last table, so the key can be read.
    assert "changed nothing" in refusal(damaged)
    ask("ALTER INDEX run_by_time RENAME TO moved")
    ask("CREATE SEQUENCE run_by_time")  # It is in the way of one of the last statements.
    assert "already exists" in refusal(backup)
    ask("DROP SEQUENCE run_by_time")
    monkeypatch.setattr(backups, "call_command", cannot_migrate)
    assert refusal(backup) == "a migration failed"


def test_someones_view_of_the_earlier_tables_is_not_dropped_with_them(backup, tickwell):
    ask("CREATE VIEW report AS SELECT name FROM jobs_job")

    done = tickwell("restore", backup, "--replace")

    assert f"still in the schema {backups.SET_ASIDE}" in done.stderr
    assert "view report depends on" in done.stderr
    assert (done.returncode, ask("SELECT count(*) FROM report")) == (0, 2)


def test_someones_views_and_functions_in_the_backup_do_not_fail_it(backup, tickwell):
    ask("CREATE MATERIALIZED VIEW report AS SELECT 1 AS one; CREATE INDEX ON report (one)")
    ask("CREATE SCHEMA other; CREATE TABLE other.names (name text)")
    ask("CREATE VIEW joined AS SELECT name FROM jobs_job JOIN other.names USING (name)")
    for name in ("kept", "removed"):
        ask(f"CREATE FUNCTION {name}(one int) RETURNS int LANGUAGE sql AS 'SELECT one'")
    backups.back_up(backup, Work("", None))
    ask("DROP SCHEMA other CASCADE; DROP FUNCTION removed")

    done = tickwell("restore", backup, "--replace")

    assert done.returncode == 0, done.stderr
    assert "views are not loaded: joined." in done.stderr
    assert ask("SELECT kept(removed(one)) FROM report") == 1


def test_secrets_are_not_replaced_unasked_either(backup, tickwell):
    ask("TRUNCATE jobs_job CASCADE")

    assert "--replace" in tickwell("restore", backup).stderr


@contextmanager
def held_up(env, *arguments):
    """Gives the command and its child, which waits for a lock until the command has ended."""
    waiting = "SELECT count(*) FROM pg_locks WHERE relation = 'jobs_task'::regclass AND NOT granted"
    with psycopg.connect(env["DATABASE_URL"]) as other:
        other.execute("LOCK jobs_task")
        with subprocess.Popen([TICKWELL, *map(str, arguments)], env=env) as command:
            try:
                wait_for(lambda: ask(waiting), "it waits for the lock")
                yield command, psutil.Process(command.pid).children()[-1]
            finally:
                command.kill()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP], ids=["term", "hup"])
@pytest.mark.parametrize("verb", ["backup", "restore"])
def test_one_that_is_stopped_leaves_nothing_behind(backup, tickwell_env, verb, stop):
    before = backup.read_bytes()
    with held_up(tickwell_env, verb, backup, "--replace") as (command, child):
        command.send_signal(stop)

        assert command.wait() == 128 + stop
        assert not is_running(child)

    assert (backup.read_bytes(), is_unchanged()) == (before, True)
    assert not list(backup.parent.glob(".*draft"))


@pytest.mark.parametrize("verb", ["backup", "restore"])
def test_no_password_is_on_a_command_line(backup, tickwell_env, verb):
    url = f"{tickwell_env['DATABASE_URL']}&password=first%20secret&sslpassword=second%20secret"

    with held_up(tickwell_env | {"DATABASE_URL": url}, verb, backup, "--replace") as (
        command,
        child,
    ):
        assert "secret" not in " ".join(child.cmdline())
        assert child.environ()["PGPASSWORD"] == "first secret"
        services = Path(child.environ()["PGSERVICEFILE"])
        assert "sslpassword=second secret" in services.read_text()
        assert stat.S_IMODE(services.stat().st_mode) == 0o600
        command.terminate()
        command.wait()

    assert not services.exists()


def test_a_backup_replaces_a_file_only_when_told_to_and_only_with_a_whole_one(
    backup, tickwell, private_database
):
    before = backup.read_bytes()
    assert "exists" in tickwell("backup", backup).stderr
    name = ask("SELECT current_database()")
    with psycopg.connect(private_database.url, dbname=name) as superuser:
        superuser.execute("CREATE TABLE forbidden ()")

    assert "permission denied" in tickwell("backup", backup, "--replace").stderr

    assert backup.read_bytes() == before
    assert not list(backup.parent.glob(".*draft"))


def test_a_backup_is_not_made_through_a_pooler(tickwell, tmp_path, transactional_db):
    with pgbouncer() as port:
        url = make_conninfo(host="127.0.0.1", port=port, dbname=ask("SELECT current_database()"))
        refused = tickwell("backup", tmp_path / "backup", env={"DATABASE_URL": url})

    assert "the server's own address" in refused.stderr


@pytest.mark.parametrize("command", ["backup", "restore"])
def test_with_only_a_url_neither_touches_this_machine(tickwell, tmp_path, command):
    refused = tickwell(command, tmp_path / "file", env=only_url_and_token("http://127.0.0.1:1"))

    assert "does not work through TICKWELL_URL" in refused.stderr
    assert not list(tmp_path.iterdir())


def test_the_private_database_is_saved_and_restored_while_it_runs_and_on_a_new_machine(
    tickwell, tmp_path
):
    file, jobs = tmp_path / "backup", "jobs: [{name: saved, shell: {command: 'true'}}]"
    with running_stack(tmp_path) as stack:
        stack.command("apply", "-", stdin=jobs)
        stack.command("backup", file)
        stack.command("delete", "saved")

        stack.command("restore", file, "--replace")

        assert "paused" in stack.command("jobs")
        wait_for(lambda: "alive" in stack.command("nodes"), "its node is back")
        stack.command("run", "saved", "--wait")
    new = {"DATABASE_URL": "", "TICKWELL_HOME": str(tmp_path / "new")}
    refused = tickwell("restore", file, env=new | {"TICKWELL_SECRET_KEY": ""})
    assert "copy the file secret-key" in refused.stderr
    assert not (tmp_path / "new").exists()

    assert "paused" in tickwell("restore", file, env=new).stdout
    assert "Saved" in tickwell("backup", tmp_path / "of a stopped one", env=new).stdout
