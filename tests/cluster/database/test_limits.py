"""A process that freezes in a transaction holds nobody up for long, and a busy one may go on."""

import json
import signal
import subprocess
import threading
import time
from contextlib import closing, contextmanager

import pytest
from django.core.management import call_command
from django.db import OperationalError, connection, transaction

from cluster.database import limits
from cluster.database.deadlines import waits_limited_to
from cluster.database.private import PrivateDatabase
from jobs.models import Job, Pause
from jobs.operations.reschedule import EDIT_LOCK, editing
from tests.cluster.database.conftest import ask
from tests.cluster.database.elsewhere import models_in
from tests.cluster.database.loopback import unused_port
from tests.rig.api import Caller
from tests.rig.jobs import save, save_all, spec
from tests.rig.processes import TICKWELL
from tests.rig.waiting import wait_for

LOCK_THE_JOBS = "SELECT FROM jobs_job FOR UPDATE"  # The statement that waits returns them whole.


def waiting_for_locks():
    return ask("SELECT count(*) FROM pg_locks WHERE NOT granted")


@contextmanager
def held(statement):
    with closing(connection.copy()) as holder, holder.cursor() as cursor:
        cursor.execute(f"BEGIN; {statement}")
        yield


@contextmanager
def frozen_apply(env, file, names, at):
    """It is stopped while it waits for the statement `at`, whose locks are then released."""
    file.write_text(json.dumps({"jobs": [{"name": n, "shell": {"command": "new"}} for n in names]}))
    with held(at):
        apply = subprocess.Popen(
            [TICKWELL, "apply", file], env=env, stderr=subprocess.PIPE, text=True
        )
        wait_for(waiting_for_locks, "it is in its transaction")
        apply.send_signal(signal.SIGSTOP)
    with apply:
        try:
            yield apply
        finally:
            apply.kill()


@pytest.fixture
def short_silence(monkeypatch, transactional_db):
    monkeypatch.setattr(limits, "SILENT_SECONDS", 1)
    monkeypatch.setattr(limits, "KEEPALIVE_SECONDS", 0.05)
    limits.opening.cache_clear()
    yield
    limits.opening.cache_clear()


@pytest.mark.slow
def test_the_cluster_can_be_paused_while_an_apply_is_frozen(tickwell, tickwell_env, tmp_path):
    job = save()
    with frozen_apply(tickwell_env, tmp_path / "f.json", ["job"], "LOCK jobs_auditentry") as apply:
        assert tickwell("pause", "--all", timeout=25).returncode == 0

        apply.send_signal(signal.SIGCONT)
        assert apply.wait(20) == 1
        assert "undid the change, because this process stalled" in apply.stderr.read()
    assert Pause.objects.exists()
    assert Job.objects.get().definition == job.definition


def jobs_too_large_for_a_socket():
    return [job.name for job in save_all(spec(f"j{n}", shell="x" * 30_000) for n in range(300))]


@pytest.mark.slow
def test_an_apply_that_freezes_amid_a_large_reply_is_ended(nodes, tickwell, tickwell_env, tmp_path):
    names = jobs_too_large_for_a_socket()
    with frozen_apply(tickwell_env, tmp_path / "f.json", names, LOCK_THE_JOBS):
        blocked = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'ClientWrite'"
        wait_for(lambda: ask(blocked), "the server can't send")
        nodes.start("a")

        assert tickwell("pause", "--all", timeout=25).returncode == 0


class OverTcp(PrivateDatabase):
    port = None

    def _launch(self, program, data, arguments):
        if program == "postgres":
            (data / "pg_hba.conf").write_text(
                "local all all trust\nhost all all 127.0.0.1/32 trust\n"
            )
            arguments = [*arguments, "--listen_addresses=127.0.0.1"]
        return super()._launch(program, data, arguments)


@pytest.mark.slow
def test_over_tcp_that_needs_no_node(tickwell, tickwell_env, tmp_path, monkeypatch):
    monkeypatch.setattr("cluster.database.private.PORT", port := unused_port())
    tickwell_env["DATABASE_URL"] = url = f"postgresql://tickwell@127.0.0.1:{port}/tickwell"
    with OverTcp(tmp_path / "server"), models_in(url):
        assert tickwell("migrate").returncode == 0
        names = jobs_too_large_for_a_socket()
        with frozen_apply(tickwell_env, tmp_path / "f.json", names, LOCK_THE_JOBS):
            blocked = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'ClientWrite'"
            wait_for(lambda: ask(blocked), "the server can't send")

            assert tickwell("pause", "--all", timeout=25).returncode == 0


def test_a_request_that_gives_up_says_why_and_leaves_no_backend(transactional_db):
    save()
    api = Caller()
    api.client.raise_request_exception = False
    with held(f"SELECT pg_advisory_xact_lock({EDIT_LOCK})"):
        with pytest.MonkeyPatch.context() as patch, waits_limited_to(1):
            patch.setattr("scheduler_site.wsgi.TIMEOUT_SECONDS", 1)
            reply = api.post("jobs/default/job/pause")

        assert not waiting_for_locks()
    assert reply.status_code == 503
    assert reply.json()["detail"] == "another change to the same data is taking long"


def test_a_slow_statement_is_stopped_on_the_server_too(transactional_db):
    with waits_limited_to(1), pytest.raises(OperationalError):
        ask("SELECT pg_sleep(8)")
    assert not ask("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")


def test_a_busy_process_keeps_its_transaction_and_leaves_no_thread(short_silence):
    with editing():
        time.sleep(1.5)
        save()
    assert Job.objects.exists()
    assert "keepalive" not in [thread.name for thread in threading.enumerate()]


def test_a_process_that_hangs_between_statements_loses_it(short_silence, monkeypatch):
    def hang():
        with editing(), closing(connection.copy()) as other, other.cursor() as cursor:
            cursor.execute(f"SELECT pg_advisory_xact_lock({EDIT_LOCK})")
            save()

    monkeypatch.setattr(limits, "LONGEST_COMPUTATION", 0.2)
    with waits_limited_to(10), pytest.raises(OperationalError, match="idle-in-transaction"):
        hang()
    assert not Job.objects.exists()


def test_a_large_statement_may_take_its_time_to_arrive(short_silence, proxy):
    with models_in(proxy.url), transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SELECT")
        proxy.delay = 0.2  # For each piece of up to 1 MB.
        cursor.execute(
            "SELECT length(%s), current_setting('idle_in_transaction_session_timeout')",
            ["x" * 8_000_000],
        )
        proxy.delay = 0
        assert cursor.fetchone() == (8_000_000, "1s")


@pytest.mark.slow
def test_a_migration_that_waits_for_a_table_lets_others_by_and_then_succeeds(
    elsewhere, tickwell_env
):
    as_superuser = elsewhere()
    call_command("migrate", "sessions", "zero", verbosity=0)
    as_superuser("BEGIN; CREATE TABLE django_session ()")
    with subprocess.Popen(
        [TICKWELL, "migrate"], env=tickwell_env, stderr=subprocess.PIPE
    ) as migrate:
        try:
            wait_for(waiting_for_locks, "it waits")
            wait_for(lambda: not waiting_for_locks(), "it steps aside", 10)
            as_superuser("ROLLBACK")
            assert migrate.wait(30) == 0
            assert b"in use by a long transaction" in migrate.stderr.read()
        finally:
            migrate.kill()
    assert ask("SELECT count(session_key) FROM django_session") == 0
