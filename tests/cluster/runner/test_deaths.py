"""Any one process of a node may die or hang."""

import os
import signal
from collections import Counter

import pytest

from cluster.models import Event
from cluster.runner import spool
from jobs.models import Run
from tests.rig.jobs import ended, history, outcome, reaches, save, start
from tests.rig.processes import family_of, is_running, named
from tests.rig.waiting import wait_for

GREET = {"function": "tests.rig.functions.greet", "args": ["again"]}


def with_a_command_running(node):
    run = reaches(start(save("long", shell="setsid sleep 600 & sleep 600")), "running")
    wait_for(lambda: len(named("sleep", node.family())) == 2, "the command runs")
    return run, node.family()


def test_a_job_that_kills_its_worker_has_a_row_for_each_attempt_and_they_end(nodes):
    nodes.start("a")
    job = save(python="tests.rig.functions.die", recover=True)
    start(job)

    wait_for(lambda: len(history(job, state="lost")) == 4, "the attempts are used up")

    assert [(run.attempt, run.reason) for run in history(job)] == [
        (attempt, "its worker died") for attempt in (1, 2, 3, 4)
    ]
    assert outcome("later", python=GREET).state == "succeeded"


def test_jobs_run_after_each_idle_worker_is_killed_in_turn(nodes):
    node = nodes.start("a")
    wait_for(lambda: len(node.workers) == 4, "the workers start")

    for worker in node.workers:
        worker.kill()
        wait_for(lambda w=worker: not w.is_running(), "it is collected")
        assert outcome(python=GREET).state == "succeeded"

    assert len(node.workers) == 4


@pytest.mark.parametrize("part", ["dispatcher", "sentinel"])
def test_when_a_part_dies_its_runs_are_lost_its_children_end_and_the_node_goes_on(nodes, part):
    node = nodes.start("a")
    run, _ = with_a_command_running(node)
    below = family_of(node.part("sentinel").pid)

    node.part(part).kill()

    assert (ended(run).state, ended(run).reason) == ("lost", "its worker died")
    assert not Event.objects.filter(message__contains="no progress").exists()  # Seen to die.
    assert not any(map(is_running, below))
    assert outcome(python=GREET).state == "succeeded"
    assert node.row.state == "alive"


@pytest.mark.parametrize("part", ["control", "housekeeping"])
def test_a_part_that_runs_no_job_is_replaced_and_the_runs_go_on(nodes, part):
    node = nodes.start("a")
    run, _ = with_a_command_running(node)
    before = node.row.pk

    node.part(part).kill()

    event = wait_for(Event.objects.filter(kind="restarted").first, "it is restarted")
    assert event.message == f"restarted its {part} process, which was killed by signal 9"
    assert outcome().state == "succeeded"
    assert (node.row.pk, Run.objects.get(pk=run.pk).state) == (before, "running")
    assert len(named("sleep", node.family())) == 2


def test_only_processes_with_one_thread_fork(nodes):
    node = nodes.start("a")
    assert outcome(python=GREET).state == "succeeded"

    assert [process.num_threads() for process in (node.family()[0], node.part("sentinel"))] == [
        1,
        1,
    ]


@pytest.mark.slow
@pytest.mark.parametrize("part", ["dispatcher", "sentinel", "housekeeping"])
def test_a_part_that_hangs_is_replaced(nodes, part):
    node = nodes.start("a")
    assert outcome().state == "succeeded"

    node.part(part).suspend()

    event = wait_for(Event.objects.filter(kind="restarted").first, "it is restarted")
    assert "no progress" in event.message
    assert outcome().state == "succeeded"


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_nothing_outlives_a_killed_node(nodes, kill):
    node = nodes.start("a")
    _, family = with_a_command_running(node)

    kill(node.pid, signal.SIGKILL)

    wait_for(lambda: not any(map(is_running, family)), "every process ends")
    assert Run.objects.get().state == "running"  # No node is left to say otherwise.


def test_a_worker_is_replaced_after_many_runs_and_none_is_lost(nodes):
    nodes.start("a", "--workers", 1)
    job = save(python={"function": "tests.rig.functions.age_the_worker", "args": [3]})
    runs = [start(job) for _ in range(9)]

    pids = Counter(ended(run).output for run in runs)

    assert list(pids.values()) == [3, 3, 3]
    assert {run.state for run in history(job)} == {"succeeded"}


def test_a_frozen_control_process_is_replaced_and_the_runs_go_on(nodes):
    node = nodes.start("a")
    run, _ = with_a_command_running(node)

    node.part("control").suspend()

    wait_for(Event.objects.filter(kind="restarted").first, "it is replaced")
    assert outcome().state == "succeeded"
    assert Run.objects.get(pk=run.pk).state == "running"


def test_a_stop_is_recorded_although_the_control_process_is_frozen(nodes):
    node = nodes.start("a")
    assert outcome().state == "succeeded"
    node.part("control").suspend()

    assert node.stop() == 0
    assert node.row.state == "stopped"


def test_a_damaged_file_of_results_stops_nothing(nodes, tmp_path, settings):
    settings.TICKWELL_HOME = tmp_path / "home"
    spool._folder().mkdir(parents=True)
    (spool._folder() / "cut-short.json").write_text('[{"id": 1, "own')
    node = nodes.start("a")

    assert outcome().state == "succeeded"
    assert "can't read the results in" in node.log
