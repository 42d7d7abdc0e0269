"""Only proof cuts a lease short. The lease here is too long for any test to wait out."""

import shutil
import signal
from contextlib import closing

import pytest
from django.db import connection, transaction
from django.urls import reverse

from cluster.models import Event, Node
from cluster.node import lock_file
from cluster.node.predecessors import settle_predecessors
from cluster.restores.origin import CREATE_AS_COPY
from tests.jobs.pages.conftest import signed_in
from tests.rig.jobs import history, outcome, reaches, save, start, until_exists
from tests.rig.processes import is_running, named
from tests.rig.waiting import wait_for

LONG_LEASE = {"TICKWELL_LEASE": "600"}


@pytest.fixture
def busy(nodes, proxy, tmp_path):
    """A node, and the run that it has under way."""
    node = nodes.start("a", env=proxy.env | LONG_LEASE)
    run = reaches(start(save(shell=until_exists(tmp_path / "go"), recover=True)), "running")
    wait_for(lambda: named("bash", node.family()), "the command starts")
    return node, run


def crash(node):
    family = node.family()
    node.kill()
    wait_for(lambda: not any(map(is_running, family)), "its processes are gone")


def attempts(run):
    return [(each.attempt, each.state) for each in history(run.job)]


def assert_left_alone(node, run):
    assert (node.row.state, attempts(run)) == ("alive", [(1, "running")])
    assert not Event.objects.filter(kind="died").exists()


def test_a_restart_recovers_the_run_and_takes_the_lead_and_says_why(nodes, busy, tmp_path):
    node, run = busy
    crash(node)

    successor = nodes.start("a", env=LONG_LEASE)

    assert node.row.state == "dead"
    wait_for(lambda: attempts(run) == [(1, "lost"), (2, "running")], "it starts again")
    assert nodes.leader() is successor
    assert len(list(tmp_path.glob("home/nodes/*"))) == 1
    page = signed_in().get(reverse("cluster")).text
    assert "Its next start found its processes gone." in page
    assert "1 run lost, 1 recovered" in page


def test_a_drain_is_carried_over(nodes, busy):
    Node.objects.update(draining=True)
    crash(busy[0])

    assert nodes.start("a", env=LONG_LEASE).row.state == "draining"


def crash_with_the_result_on_disk(node, proxy, tmp_path):
    proxy.refuse()
    (tmp_path / "go").touch()
    wait_for(lambda: list(tmp_path.glob("home/results/*/*.json")), "the result is on disk")
    crash(node)


def test_a_run_whose_result_is_on_disk_is_not_lost(nodes, busy, proxy, tmp_path):
    node, run = busy
    crash_with_the_result_on_disk(node, proxy, tmp_path)

    nodes.start("a", "--role", "scheduler", env=LONG_LEASE)  # Which has no recorder of its own.

    assert (node.row.state, attempts(run)) == ("dead", [(1, "succeeded")])
    assert not Event.objects.filter(kind="runs_lost").exists()


def test_nor_is_one_whose_result_must_wait_for_a_lock(nodes, busy, proxy, tmp_path):
    node, run = busy
    crash_with_the_result_on_disk(node, proxy, tmp_path)

    with closing(connection.copy()) as editor, editor.cursor() as cursor:
        cursor.execute(f"BEGIN; SELECT FROM jobs_job WHERE id = {run.job_id} FOR NO KEY UPDATE")
        assert "can't settle the runs of its last start" in nodes.start("a", env=LONG_LEASE).log
        assert_left_alone(node, run)

    wait_for(lambda: attempts(run) == [(1, "succeeded")], "the result is recorded")


def test_a_node_that_is_frozen_and_has_no_connection_is_left_alone(nodes, busy, proxy):
    node, run = busy
    node.signal_family(signal.SIGSTOP)
    proxy.refuse()

    nodes.start("a", env=LONG_LEASE)

    assert_left_alone(node, run)


def test_so_is_one_of_which_only_the_supervisor_has_gone(nodes, busy):
    node, run = busy
    sentinel = node.part("sentinel")
    sentinel.suspend()  # Or it would end the command at once.
    try:
        node.process.kill()
        node.process.wait()

        nodes.start("a", env=LONG_LEASE)

        assert_left_alone(node, run)
    finally:
        sentinel.resume()


def test_a_copy_of_the_home_proves_nothing(nodes, busy, tmp_path):
    copy = shutil.copytree(tmp_path / "home", tmp_path / "copy")

    nodes.start("a", env=LONG_LEASE | {"TICKWELL_HOME": str(copy)})

    assert outcome("other").state == "succeeded"
    assert_left_alone(*busy)


def test_nor_does_the_same_file_under_another_kernel(monkeypatch, tmp_path):
    with lock_file.LockFile(tmp_path, "a") as lock:
        assert [each.identity for each in lock_file.starts(tmp_path)] == [lock.identity]
        (tmp_path / "boot").write_text("another")
        monkeypatch.setattr(lock_file, "BOOT_ID", tmp_path / "boot")
        [seen] = lock_file.starts(tmp_path)
        assert seen.identity != lock.identity


def test_a_node_of_another_name_leaves_it_to_the_lease(nodes, busy):
    crash(busy[0])

    nodes.start("b", env=LONG_LEASE)

    assert_left_alone(*busy)


def test_nothing_is_settled_in_a_restored_copy_before_it_is_paused(busy, settings, tmp_path):
    crash(busy[0])
    settings.TICKWELL_HOME = tmp_path / "home"

    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(CREATE_AS_COPY)
        settle_predecessors("a")
        assert_left_alone(*busy)
        transaction.set_rollback(True)
