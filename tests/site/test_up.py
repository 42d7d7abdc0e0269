import json
import os
import signal
import socket
import time
from pathlib import Path

import pytest

from cluster.node.children import ECHO_SECONDS
from tests.rig.processes import is_running, named
from tests.rig.waiting import wait_for
from tests.site.visiting import can_sign_in, fetch

pytestmark = pytest.mark.slow

PRIVATE = {"DATABASE_URL": "", "TICKWELL_SECRET_KEY": ""}


@pytest.fixture
def up(serve):
    def start(*arguments):
        server = serve("up", "--port", 0, *arguments, env=PRIVATE)
        fetch(f"{server.url}/admin/login/")
        return server

    return start


def press_ctrl_c(server):
    os.killpg(server.process.pid, signal.SIGINT)


def test_from_nothing_to_signed_in_and_back_to_nothing(up, tickwell):
    server = up("--nodes", 0)
    assert can_sign_in(server.url, server.says("Password: "))
    assert tickwell("clearsessions", env=PRIVATE).returncode == 0
    assert "Another `tickwell up`" in tickwell("up", "--port", 0, env=PRIVATE).stderr
    family = server.family()

    press_ctrl_c(server)

    assert server.process.wait(30) == 0
    assert not any(process.is_running() for process in family)
    assert "Traceback" not in server.output
    assert "is not running" in tickwell("clearsessions", env=PRIVATE).stderr


def test_the_database_and_the_web_server_are_started_again_when_killed(up):
    server = up("--nodes", 0)
    for word in ("postgres", "web"):
        part = server.part(word)
        family = [part, *part.children()]

        part.kill()

        wait_for(lambda: not any(map(is_running, family)), "its children end")  # noqa: B023
        wait_for(lambda: server.part(word), "another starts")  # noqa: B023
    assert can_sign_in(server.url, server.says("Password: "))
    assert "The database was killed by signal 9" in server.output


def test_kill_9_leaves_nothing_running_and_the_next_start_has_the_data(up):
    first = up()
    family = first.family()

    first.process.kill()

    wait_for(lambda: not any(map(is_running, family)), "every process ends")
    second = up("--nodes", 0)
    assert can_sign_in(second.url, first.says("Password: "))
    assert "Password" not in second.output


def test_ctrl_c_during_the_first_start_spoils_nothing(serve, up):
    first = serve("up", "--port", 0, env=PRIVATE)
    creating = wait_for(lambda: first.part("initdb"), "the database is being created")

    press_ctrl_c(first)

    assert first.process.wait(30) == 0
    assert not creating.is_running()
    second = up("--nodes", 0)
    assert can_sign_in(second.url, second.says("Password: "))


def test_with_a_database_url_it_starts_no_database(serve, empty_database):
    server = serve("up", "--port", 0, "--nodes", 0, env={"DATABASE_URL": empty_database})
    assert can_sign_in(server.url, server.says("Password: "))
    assert server.part("postgres") is None


def test_a_taken_port_stops_it_before_anything_is_made(tickwell, tickwell_env):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = tickwell("up", "--port", port, env=PRIVATE)
    assert result.returncode == 1
    assert f"port {port}: Address already in use" in result.stderr
    assert not Path(tickwell_env["TICKWELL_HOME"]).exists()


def listed(tickwell, *command):
    result = tickwell(*command, "--json", env=PRIVATE)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def start_long_job(server, tickwell):
    """Returns the job's process, once it is running."""
    job_file = "jobs: [{name: long, shell: {command: 'sleep 120 & wait'}}]"
    assert tickwell("apply", "-", input=job_file, env=PRIVATE).returncode == 0
    assert tickwell("run", "long", env=PRIVATE).returncode == 0
    return wait_for(lambda: named("sleep", server.family()), "the job starts")[0]


def test_two_nodes_fire_the_demo_and_a_killed_one_returns(up, tickwell):
    def nodes_that_fired():
        return {run["node"] for run in listed(tickwell, "runs", "--state", "succeeded")}

    server = up("--demo")
    wait_for(lambda: nodes_that_fired() == {"node-1", "node-2"}, "both nodes fire", 60)

    killed = server.part("node-1")
    killed.kill()
    wait_for(lambda: server.part("node-1") not in (None, killed), "node-1 starts again")

    family = server.family()
    press_ctrl_c(server)
    assert server.process.wait(60) == 0
    assert not any(process.is_running() for process in family)
    assert "Traceback" not in server.output


def test_ctrl_c_waits_for_a_running_job_and_a_second_one_stops_it(up, tickwell):
    server = up("--nodes", 1)
    job = start_long_job(server, tickwell)

    press_ctrl_c(server)
    server.says("Stopping once")
    time.sleep(ECHO_SECONDS)
    assert [run["state"] for run in listed(tickwell, "runs")] == ["running"]
    assert is_running(job)

    press_ctrl_c(server)
    assert server.process.wait(30) == 0
    assert not job.is_running()


def test_kill_9_ends_a_running_job_too(up, tickwell):
    server = up("--nodes", 1)
    start_long_job(server, tickwell)
    family = server.family()

    server.process.kill()

    wait_for(lambda: not any(map(is_running, family)), "every process ends")
