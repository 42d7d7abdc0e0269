"""`health --local`, which a container's manager restarts a node on."""

import os
import signal

import pytest

from tests.rig.nodes import QUICK
from tests.rig.waiting import wait_for


@pytest.fixture
def local(tickwell):
    def ask(*name):
        no_settings = {"DATABASE_URL": "", "TICKWELL_SECRET_KEY": ""}
        asked = tickwell("health", "--local", *name, env=no_settings)
        return asked.returncode, (asked.stdout + asked.stderr).strip()

    return ask


def test_it_passes_through_an_outage_and_for_a_node_that_starts_in_one(nodes, proxy, local):
    node = nodes.start("a", env=proxy.env | QUICK)
    proxy.refuse()
    waiting = nodes.launch("b", env=proxy.env)
    wait_for(lambda: node.row.state == "dead", "its lease ends")
    wait_for(lambda: "Waiting for the database" in waiting.log, "the other waits")

    assert local("a") == (0, "a is responsive")
    assert local() == (0, "2 nodes are responsive")

    assert waiting.stop() == 0
    assert local("b")[0] == 1


def test_it_fails_for_a_node_that_hangs_and_for_one_that_has_gone(nodes, local, tmp_path):
    assert local() == (1, f"no node is running in {tmp_path}/home")
    node = nodes.start("a")
    [file] = tmp_path.glob("home/nodes/*")

    node.process.send_signal(signal.SIGSTOP)
    os.waitpid(node.pid, os.WUNTRACED)
    a_minute_earlier = file.stat().st_mtime - 61
    os.utime(file, (a_minute_earlier, a_minute_earlier))
    assert local() == (1, "a node is not responsive: its supervisor hangs or has gone")

    node.process.send_signal(signal.SIGCONT)
    wait_for(lambda: local()[0] == 0, "it is responsive again")

    node.kill()
    gone = (1, f"no node called 'a' is running in {tmp_path}/home")
    wait_for(lambda: local("a") == gone, "its lock is free")


def test_a_node_works_in_a_home_that_it_cannot_write_to(nodes, local, tmp_path):
    (tmp_path / "home").touch()

    node = nodes.start("a")

    assert "can't keep a lock file" in node.log
    assert local()[0] == 1
    assert node.stop() == 0


def test_the_files_of_old_crashes_are_removed(nodes, tmp_path):
    (folder := tmp_path / "home/nodes").mkdir(parents=True)
    for name in ("old-1.lock", "recent-1.lock"):
        (folder / name).touch()
    os.utime(folder / "old-1.lock", (0, 0))

    assert nodes.start("a").stop() == 0

    assert [path.name for path in folder.iterdir()] == ["recent-1.lock"]
