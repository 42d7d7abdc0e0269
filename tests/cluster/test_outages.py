"""Real nodes whose database goes away, in every way and at every step."""

import signal

import pytest
from django.db import connection

from cluster.models import Event, Node
from jobs.models import Run
from tests.rig.jobs import (
    EVERY_SECOND,
    ended,
    history,
    in_seconds,
    outcome,
    reaches,
    save,
    start,
    until_exists,
)
from tests.rig.nodes import QUICK
from tests.rig.processes import is_running, named
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.slow

PLAN, CLAIM, RECORD = b"INSERT INTO jobs_run", b"SET state = 'running'", b"SET state = result.state"
MARK = b"INSERT INTO jobs_startmark"
IGNORES_SIGTERM = "trap '' TERM; while :; do sleep 0.1; done"


def command_of(node):
    return wait_for(lambda: named("bash", node.family()), "the command")[0]


@pytest.mark.parametrize("fault", ["cut", "lose_reply"])
@pytest.mark.parametrize(
    "step",
    [(PLAN,), (PLAN, b"COMMIT"), (CLAIM,), (MARK,), (RECORD,), (RECORD, b"COMMIT")],
    ids=["plan", "plan-commit", "claim", "mark", "record", "record-commit"],
)
def test_a_connection_that_breaks_at_any_step_costs_no_slot(nodes, proxy, target, step, fault):
    nodes.start("a", env=proxy.env)
    sprung = proxy.on(*step, then=fault)
    job = save("tick", EVERY_SECOND | {"max_runs": 2}, http=target.url, overlap="allow")

    wait_for(lambda: len(history(job, state="succeeded")) == 2, "both slots succeed")

    assert sprung.is_set()
    assert (
        len({call.slot for call in target.calls}) == len(target.calls) == Run.objects.count() == 2
    )


def test_a_leader_whose_packets_are_swallowed_mid_plan_keeps_no_trigger_locked(
    nodes, proxy, target
):
    nodes.start("a", env=proxy.env)
    nodes.leader()
    nodes.start("b")
    sprung = proxy.on(PLAN, b"COMMIT", then="swallow")
    job = save("tick", EVERY_SECOND | {"starts_at": in_seconds(8), "max_runs": 2}, http=target.url)
    assert sprung.wait(20)
    proxy.stall()

    wait_for(lambda: len(history(job, state="succeeded")) == 2, "both slots succeed")

    assert nodes.leader().name == "b"
    assert [(run.cause, run.node) for run in history(job)] == [("clock", "b")] * 2
    assert len(target.calls) == 2


def test_a_connection_that_goes_silent_mid_record_is_given_up(nodes, proxy):
    nodes.start("a", env=proxy.env)
    sprung = proxy.on(RECORD, b"COMMIT", then="swallow")

    assert outcome().state == "succeeded"
    assert sprung.is_set()


@pytest.mark.parametrize("outage", ["refuse", "stall"])
def test_an_outage_kills_no_one_and_loses_no_result(nodes, proxy, target, tmp_path, outage):
    both = nodes.start_all("a", "b", env=proxy.env | QUICK)
    ending = reaches(start(save("ending", shell=until_exists(tmp_path / "end"))), "running")
    lasting = reaches(start(save("lasting", shell=until_exists(tmp_path / "last"))), "running")
    save("tick", EVERY_SECOND, http=target.url)
    wait_for(lambda: target.calls, "it fires")

    getattr(proxy, outage)()
    (tmp_path / "end").touch()
    wait_for(lambda: {n.state for n in Node.objects.with_status()} == {"dead"}, "the leases end")
    calls = len(target.calls)
    proxy.restore()

    wait_for(lambda: len(target.calls) > calls + 3, "it fires again")
    (tmp_path / "last").touch()
    assert [(ended(run).state, ended(run).output) for run in (ending, lasting)] == [
        ("succeeded", "done\n")
    ] * 2
    assert [node.row.state for node in both] == ["alive", "alive"]
    assert not Event.objects.filter(kind__in=("died", "restarted")).exists()
    assert {event.node for event in Event.objects.filter(kind="outage")} == {"a", "b"}
    assert len({call.slot for call in target.calls}) == len(target.calls)


def test_a_result_survives_a_restart_of_its_node_during_the_outage(nodes, proxy, tmp_path):
    node = nodes.start("a", env=proxy.env | QUICK)
    job = save(shell=until_exists(tmp_path / "go"), retries=1, retry_delay="1h")
    run = reaches(start(job), "running")
    nodes.start("witness", "--role", "scheduler", env=QUICK)
    command_of(node)

    proxy.refuse()
    (tmp_path / "go").touch()
    wait_for(lambda: list(tmp_path.glob("home/results/*/*.json")), "the result is on disk")
    node.kill()
    successor = nodes.launch("a", env=proxy.env | QUICK)
    reaches(run, "lost")
    wait_for(lambda: "Waiting for the database" in successor.log, "it waits")
    proxy.restore()

    assert reaches(run, "succeeded").output == "done\n"
    assert history(job) == [run]
    wait_for(lambda: not list(tmp_path.glob("home/results/*/*")), "the file is removed")


def test_a_node_stops_when_told_to_during_an_outage(nodes, proxy, tmp_path):
    node = nodes.start("a", env=proxy.env | QUICK)
    reaches(start(save(shell=until_exists(tmp_path / "go"))), "running")
    command_of(node)
    proxy.refuse()

    node.process.send_signal(signal.SIGTERM)
    (tmp_path / "go").touch()

    assert node.process.wait(20) == 0
    assert list(tmp_path.glob("home/results/*/*.json"))


def test_stop_if_isolated_stops_the_run_and_says_why(nodes, proxy):
    node = nodes.start("a", env=proxy.env)
    run = reaches(start(save(shell=IGNORES_SIGTERM, stop_if_isolated=True)), "running")
    command = command_of(node)

    proxy.stall()

    wait_for(lambda: not is_running(command), "the command is stopped")
    proxy.restore()
    assert (ended(run).state, "stop_if_isolated" in ended(run).reason) == ("lost", True)


def test_stop_if_isolated_stops_the_run_before_another_node_settles_it(nodes, proxy):
    node = nodes.start("a", env=proxy.env)
    run = reaches(start(save(shell=IGNORES_SIGTERM, stop_if_isolated=True)), "running")
    command = command_of(node)
    nodes.start("b")

    proxy.stall()

    assert ended(run).reason == "its node died"
    assert not is_running(command)


def test_a_restart_of_the_database_is_ridden_out(nodes, private_database):
    node = nodes.start("a")
    assert outcome().state == "succeeded"

    connection.close()
    private_database.stop()
    private_database.start()

    assert outcome().state == "succeeded"
    assert node.row.state == "alive"


def test_a_run_whose_result_the_database_forgets_is_not_started_again(nodes, target):
    nodes.start("a")
    run = outcome(http=target.url)

    Run.objects.update(state="running", finished_at=None)

    assert ended(run).reason == "the database lost its result in a takeover"
    assert len(target.calls) == 1
