import json
import subprocess

import pytest
from django.db.models.functions import Now

from cluster.models import Node
from cluster.monitoring.nodes import node_rows
from cluster.operations import set_draining
from jobs.exceptions import Refusal
from jobs.models import Run
from tests.jobs.pages.conftest import add_run
from tests.jobs.workflows.driving import die
from tests.rig import engine
from tests.rig.jobs import ADMIN, ended, reaches, save, start
from tests.rig.processes import TICKWELL


def test_nodes_lists_each_nodes_latest_start_and_the_leader(nodes, cli):
    for node in nodes.start_all("a", "b"):
        node.stop()
    nodes.start("a", "--label", "gpu")
    nodes.leader()

    rows = json.loads(cli("nodes", "--json").stdout)

    assert [(row["name"], row["state"], row["leader"], row["labels"]) for row in rows] == [
        ("a", "alive", True, ["gpu"]),
        ("b", "stopped", False, []),
    ]
    assert cli("nodes").stdout.splitlines()[1].split()[:3] == ["a", "alive", "leader"]


def test_drain_waits_for_the_nodes_runs_and_undrain_puts_it_back(nodes, target, command_env, cli):
    nodes.start("a")
    held = reaches(start(save("held", http=f"{target.url}/hold")), "running")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}

    with subprocess.Popen([TICKWELL, "drain", "a", "--wait"], env=command_env, **pipes) as drain:
        told = next(line for line in drain.stderr if line.startswith("Waiting"))
        later = start(save("later"))
        target.release()
        assert drain.wait(timeout=20) == 0

    assert told == "Waiting for 1 run to end.\n"
    assert Run.objects.get(pk=held.pk).state == "succeeded"
    assert json.loads(cli("nodes", "--json").stdout)[0]["state"] == "draining"
    assert Run.objects.get(pk=later.pk).state == "waiting"
    assert cli("undrain", "a").returncode == 0
    assert ended(later).state == "succeeded"


def test_a_drain_holds_through_crashes_and_ends_with_a_clean_stop(nodes):
    node = nodes.start("a")
    set_draining(ADMIN, "a", True)
    run = start(save())

    for _ in range(2):
        node.kill()
        node = nodes.start("a")
        assert Node.objects.latest("pk").draining
    assert node.stop() == 0
    assert Run.objects.get().state == "waiting"
    nodes.start("a")

    assert ended(run).state == "succeeded"


def test_health_exits_with_0_only_for_a_node_that_works(cli):
    engine.node("a"), engine.node("b", trouble="it can't claim")

    well, ill = cli("health", "a"), cli("health", "b")

    assert (well.returncode, well.stdout) == (0, "a is alive and working\n")
    assert (ill.returncode, ill.stderr) == (1, "b is not working: it can't claim\n")


def test_drain_fails_if_the_node_dies_and_its_runs_are_ended_before_the_next_look(
    call, monkeypatch
):
    node = engine.node("a")
    add_run(save(), "running", owner=node.pk)
    monkeypatch.setattr("cluster.management.commands.drain.sleep", lambda _: die(node))

    with pytest.raises(Refusal, match="a died with 1 run under way"):
        call("drain", "a", "--wait")


def test_draining_an_unknown_node_fails(cli):
    result = cli("drain", "nobody")

    assert (result.returncode, result.stderr) == (1, "no live node is called 'nobody'\n")


def test_nodes_says_why_a_live_node_cannot_work(transactional_db, capsys, call):
    engine.node("a", trouble="it can't claim")
    engine.node("b", trouble="it can't claim", ended_at=Now())

    call("nodes")

    assert "alive, but it can't claim" in capsys.readouterr().out
    assert [row["trouble"] for row in node_rows()] == ["it can't claim", ""]
