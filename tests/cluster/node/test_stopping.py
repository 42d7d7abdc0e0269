"""Stopping, draining and freezing a node."""

import signal
import time

import pytest
from django.db.models.functions import Now

from cluster.models import Event, Node
from cluster.node.heartbeat import LEASE
from cluster.operations import set_draining
from jobs.models import Run
from tests.rig.jobs import ADMIN, ended, history, outcome, reaches, save, start, until_exists
from tests.rig.nodes import QUICK
from tests.rig.processes import is_running, named, signal_each
from tests.rig.waiting import wait_for

PARTS = ("control", "housekeeping", "sentinel", "dispatcher")


def test_a_stopping_node_finishes_a_run_that_outlasts_its_lease(nodes, tmp_path):
    node = nodes.start("a", env=QUICK)
    job = save("long", shell=until_exists(tmp_path / "go"), recover=True)
    run = reaches(start(job), "running")
    other = nodes.start("b", env=QUICK)
    wait_for(lambda: named("bash", node.family()), "the command starts")
    family = node.family()

    # systemd signals every process of the service; the job's own are left out here.
    own = [family[0], *node.workers, *map(node.part, PARTS)]
    signal_each(own, signal.SIGTERM)
    signalled = time.time()

    wait_for(lambda: nodes.leader() is other, "the lead passes on")
    wait_for(lambda: node.row.last_heartbeat.timestamp() > signalled + 3, "it beats past a lease")
    assert node.row.state == "draining"
    assert "waiting for 1 run to finish" in node.log
    assert "default/long" in node.log
    assert {outcome(f"new{n}").node for n in range(4)} == {"b"}
    (tmp_path / "go").touch()
    assert node.process.wait(10) == 0
    assert [(r.pk, r.state, r.output) for r in history(job)] == [(run.pk, "succeeded", "done\n")]
    assert node.row.state == "stopped"
    assert not any(map(is_running, family))


def test_a_second_signal_stops_the_runs(nodes):
    node = nodes.start("a")
    run = reaches(start(save(shell="sleep 600")), "running")
    node.process.send_signal(signal.SIGINT)
    wait_for(lambda: "waiting for" in node.log, "it says what it waits for")

    assert node.stop() == 0

    assert (ended(run).state, ended(run).reason) == (
        "lost",
        "its node was stopped before it could finish",
    )


def test_the_end_of_the_grace_stops_the_runs(nodes):
    node = nodes.start("a", "--grace", "1s")
    job = save(python={"function": "time.sleep", "args": [600]}, recover=True)
    reaches(start(job), "running")

    assert node.stop() == 0

    assert [run.state for run in history(job)] == ["lost", "waiting"]


def test_a_drained_node_takes_nothing_until_it_is_undrained(nodes):
    nodes.start("a")
    set_draining(ADMIN, "a", True)
    run = start(save())

    wait_for(Run.objects.filter(reason__contains="no worker is available").exists, "it says why")
    set_draining(ADMIN, "a", False)

    assert (ended(run).state, ended(run).reason) == ("succeeded", "")


def test_two_nodes_of_one_name_are_separate_and_neither_reaps_the_other(nodes):
    first, second = nodes.start_all("twin", "twin", env=QUICK)
    steady = Node.objects.filter(steady_since__lt=Now() - LEASE * 0.6)
    wait_for(lambda: steady.count() == 2, "both have been up for over a lease")

    assert (first.row.state, second.row.state) == ("alive", "alive")
    assert not Event.objects.filter(kind="died").exists()


def frozen_until_reaped(nodes, job):
    node = nodes.start("a", env=QUICK)
    run = reaches(start(job), "running")
    wait_for(lambda: named("bash", node.family()), "the command starts")
    nodes.start("b", env=QUICK)
    node.signal_family(signal.SIGSTOP)
    reaches(run, "lost")
    return node, run


def test_a_node_that_thaws_takes_back_a_run_that_no_one_else_started(nodes, tmp_path):
    job = save(shell=until_exists(tmp_path / "go"), retries=1, retry_delay="1h")
    node, run = frozen_until_reaped(nodes, job)

    node.signal_family(signal.SIGCONT)

    reaches(run, "running")
    (tmp_path / "go").touch()
    assert (ended(run).state, ended(run).output) == ("succeeded", "done\n")
    assert history(job) == [run]
    assert node.row.state == "alive"
    assert Event.objects.filter(kind="rejoined", node="a").exists()


def test_a_node_that_thaws_stops_its_copy_if_another_attempt_has_started(nodes, tmp_path):
    job = save(shell=until_exists(tmp_path / "go"), recover=True)
    node, _ = frozen_until_reaped(nodes, job)
    wait_for(lambda: history(job, attempt=2, state="running"), "it starts again")
    copy = named("bash", node.family())[0]

    node.signal_family(signal.SIGCONT)

    wait_for(lambda: not is_running(copy), "the old copy is stopped")
    (tmp_path / "go").touch()
    wait_for(lambda: history(job, state="succeeded"), "the second attempt ends")
    assert node.stop() == 0
    assert [(run.node, run.state, run.reason) for run in history(job)] == [
        ("a", "lost", "its node died"),
        ("b", "succeeded", ""),
    ]


def stopping_in_an_outage(nodes, proxy, tmp_path):
    """Its run has ended, and the result is only on its disk."""
    node = nodes.start("a", "--grace", "10m", env=proxy.env | QUICK)
    run = reaches(start(save(shell=until_exists(tmp_path / "go"))), "running")
    wait_for(lambda: named("bash", node.family()), "the command starts")
    proxy.refuse()
    node.process.terminate()
    (tmp_path / "go").touch()
    wait_for(lambda: node.row.state == "dead", "its lease ends")
    wait_for(lambda: "waiting to record 1 result." in node.log, "it says what it waits for")
    return node, run


def test_a_node_with_a_grace_leaves_no_result_on_a_disk_that_goes_with_it(nodes, proxy, tmp_path):
    node, run = stopping_in_an_outage(nodes, proxy, tmp_path)

    proxy.restore()

    assert node.process.wait(20) == 0
    assert [(each.state, each.output) for each in history(run.job)] == [("succeeded", "done\n")]
    assert node.row.state == "stopped"
    assert not list(tmp_path.glob("home/results/*/*"))


def test_a_node_that_can_wait_no_longer_says_what_it_left_on_disk(nodes, proxy, tmp_path):
    node, _ = stopping_in_an_outage(nodes, proxy, tmp_path)

    assert node.stop() == 0

    assert "left 1 result on disk" in node.log
    assert list(tmp_path.glob("home/results/*/*.json"))


@pytest.mark.parametrize("fault", ["cut", "lose_reply"])
def test_a_stop_is_recorded_once_though_its_connection_breaks(nodes, proxy, fault):
    node = nodes.start("a", env=proxy.env)
    wait_for(lambda: node.row.last_heartbeat > node.row.started_at, "it has a lease")
    sprung = proxy.on(b'"stopped" = ', b"COMMIT", then=fault)

    assert node.stop() == 0

    assert sprung.is_set()
    assert (node.row.state, Event.objects.filter(kind="stopped").count()) == ("stopped", 1)
