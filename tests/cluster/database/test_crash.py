"""The server crashes just after a run has begun."""

import signal
from contextlib import closing

import pytest
from django.db import connection

from cluster.database.private import PrivateDatabase
from tests.cluster.database.conftest import ask
from tests.cluster.database.elsewhere import models_in
from tests.rig.jobs import ended, save, start
from tests.rig.nodes import QUICK, Nodes
from tests.rig.processes import family_of, is_running, signal_each
from tests.rig.waiting import wait_for


@pytest.fixture
def server(tickwell, tickwell_env, tmp_path):
    """One of the test's own, whose commits do not wait for the disk unless they ask to."""
    with PrivateDatabase(tmp_path / "server") as database, models_in(database.url):
        tickwell_env["DATABASE_URL"] = database.url
        assert tickwell("migrate").returncode == 0
        ask("ALTER DATABASE tickwell SET synchronous_commit = off")
        yield database


def keep_commits_in_memory():
    """From now on, only a commit that waits for the disk writes to it."""
    ask("CHECKPOINT")
    kinds = "'walwriter', 'background writer'"
    writers = ask(f"SELECT array_agg(pid) FROM pg_stat_activity WHERE backend_type IN ({kinds})")
    signal_each([family_of(pid)[0] for pid in writers], signal.SIGSTOP)


def crash(server):
    processes = family_of(server.process.pid)
    signal_each(processes, signal.SIGSTOP)
    signal_each(processes, signal.SIGKILL)
    wait_for(lambda: not any(map(is_running, processes)), "the server has gone")
    server.process.wait()
    connection.close()


@pytest.mark.slow
def test_a_start_is_durable_whatever_the_servers_default_is(server, tickwell_env, target, tmp_path):
    run = start(save(http=f"{target.url}/hold"))
    with closing(Nodes(tickwell_env | QUICK, tmp_path)) as nodes:
        try:
            keep_commits_in_memory()
            node = nodes.start("a")
            wait_for(lambda: target.calls, "it is called")
        finally:
            crash(server)
        node.kill()  # Or it would remember the call, whatever the database has forgotten.
        target.release()
        server.start()
        nodes.start("b")

        assert (ended(run).state, len(target.calls)) == ("lost", 1)
