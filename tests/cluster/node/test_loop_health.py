"""A loop that fails or hangs is named wherever health is shown, and its process is replaced."""

import time
from contextlib import closing

import pytest
from django.db import connection

from cluster.duties.duty import Duty, LongDuty
from cluster.duties.election import settle
from cluster.duties.snapshot import take_snapshot
from cluster.models import Event, Leadership, Node
from cluster.node import supervisor
from cluster.node.health import STALLED_SECONDS, Loop, LoopHealth, LoopStatus
from cluster.node.heartbeat import Heartbeat
from cluster.node.shared_state import Part, SharedState
from tests.rig.engine import node
from tests.rig.jobs import outcome
from tests.rig.waiting import wait_for


@pytest.fixture
def skip_ahead(monkeypatch):
    began, skipped = time.monotonic(), [0]
    monkeypatch.setattr(time, "monotonic", lambda: began + skipped[0])
    return lambda seconds: skipped.__setitem__(0, skipped[0] + seconds)


def fail():
    raise ValueError("the row of billing/payroll is bad\nand more")


@pytest.mark.parametrize("loop", [Loop.REAP, Loop.JUDGE, Loop.PLAN_TASKS, Loop.RECORD, Loop.PRUNE])
def test_a_failing_loop_is_named_with_its_cause(transactional_db, admin_client, skip_ahead, loop):
    shared = SharedState.create()
    heartbeat, health = Heartbeat(row := node(), shared), shared.health(loop)
    heartbeat.beat()
    with health:
        fail()
    for _ in range(STALLED_SECONDS):
        assert admin_client.get("/healthz").status_code == 200
        heartbeat.beat()
        skip_ahead(1)

    heartbeat.beat()

    row.refresh_from_db()
    assert row.fault.startswith(f"it has not been able to {loop} for ")
    assert row.fault.endswith(" s: the row of billing/payroll is bad")
    assert row.trouble == ""  # It still takes runs.
    assert row.fault[1:] in admin_client.get("/cluster/").text
    assert admin_client.get("/healthz").json() == {
        "status": f"a node has not been able to {loop} (ValueError)"
    }
    with health:
        pass
    heartbeat.beat()
    assert admin_client.get("/healthz").status_code == 200


def test_a_try_that_never_ends_is_a_hang(skip_ahead):
    status = LoopStatus()
    LoopHealth(Loop.NOTIFY, status).begin()
    skip_ahead(STALLED_SECONDS)

    assert status.failure(Loop.NOTIFY, 0)["cause"] == "it hangs"


def failing_loops(shared):
    return {
        loop: it["cause"]
        for loop, status in shared.loops.items()
        if (it := status.failure(loop, 0))
    }


def test_a_process_that_keeps_ending_is_failing_until_a_successor_gets_through(skip_ahead):
    watching = supervisor.NodeSupervisor(Node(), None, None)
    watching.shared.health(Loop.RECORD).begin()
    watching._report(watching._others[-1], "exited with 1")
    skip_ahead(STALLED_SECONDS)

    cause = "its sentinel process exited with 1"
    assert failing_loops(watching.shared) == {Loop.CLAIM: cause, Loop.RECORD: cause}
    watching.shared.health(Loop.CLAIM).report(None)
    assert failing_loops(watching.shared) == {Loop.RECORD: cause}


def test_a_stopping_node_expects_nothing_of_the_processes_that_have_ended(skip_ahead):
    watching = supervisor.NodeSupervisor(Node(), None, None)
    watching.shared.health(Loop.PRUNE).begin()
    skip_ahead(STALLED_SECONDS)

    watching._leave_when_the_others_have_ended()

    assert failing_loops(watching.shared) == {}


def test_an_outage_does_not_count_against_a_loop(skip_ahead):
    status = LoopStatus()
    with LoopHealth(Loop.PLAN, status):
        fail()
    skip_ahead(600)

    assert status.failure(Loop.PLAN, counted_from=time.monotonic()) is None


def test_a_failing_duty_is_tried_after_the_lead_has_gone_until_it_works(skip_ahead):
    tries = []

    def step():
        tries.append(len(tries))
        return fail() if len(tries) < 3 else 0

    duty = Duty(LoopHealth(Loop.JUDGE, LoopStatus()), step)
    for is_ours in (False, True, False, False, False, False):
        duty.run_if_due(is_ours)
        skip_ahead(1)

    assert tries == [0, 1, 2]


def test_a_long_duty_is_failing_until_it_gets_past_the_step_that_failed(skip_ahead):
    status, is_broken, failing = LoopStatus(), [True], []

    def steps():
        yield
        yield fail() if is_broken else None
        yield

    duty = LongDuty(LoopHealth(Loop.PRUNE, status), steps, lambda: 0)
    for turn in range(6):
        duty.run_if_due(True)
        skip_ahead(60)
        failing.append(bool(status.failing_since))
        if turn == 3:
            is_broken.clear()

    assert failing == [False, True, True, True, True, False]


def test_a_failing_leader_yields_only_to_a_node_that_is_sound(transactional_db):
    def leads(row):
        peers = take_snapshot()
        return settle(next(peer for peer in peers if peer.id == row.pk), peers)

    failing = [{"loop": "plan runs", "seconds": 12, "error_type": "E", "cause": "a cause"}]
    first, second = node("a", failing_loops=failing), node("b", failing_loops=failing)
    assert (leads(first), leads(second), leads(first)) == (True, False, True)

    Node.objects.filter(pk=second.pk).update(failing_loops=[])

    assert (leads(second), leads(first)) == (True, False)
    assert Leadership.objects.get().holder == second
    assert Event.objects.get(kind="lost_lead").message == (
        "lost the lead: it has not been able to plan runs for 12 s: a cause"
    )


@pytest.mark.parametrize(
    ("part", "loop", "state", "seconds", "verdict"),
    [
        (Part.HOUSEKEEPING, Loop.NOTIFY, "trying", 60, "made no progress in trying to send alerts"),
        (Part.SENTINEL, Loop.RECORD, "trying", 60, "made no progress in trying to record results"),
        (Part.CONTROL, Loop.PLAN, "failing", 300, "kept failing to plan runs"),
        (Part.SENTINEL, Loop.RECORD, "failing", 300, None),
    ],
)
def test_a_process_is_replaced_when_a_loop_is_stuck(part, loop, state, seconds, verdict):
    watching = supervisor.NodeSupervisor(Node(), None, None)
    shared, watchdogs = watching.shared, list(watching._watchdogs(part))
    shared.lease_ends = time.monotonic() + 3600
    setattr(shared.loops[loop], f"{state}_since", 1)

    def verdicts_after_a_second():
        for pulsing in Part:
            shared.pulse(pulsing)
        return [watchdog.verdict for watchdog in watchdogs if watchdog.has_expired(1)]

    assert not any(verdicts_after_a_second() for _ in range(seconds))
    assert verdicts_after_a_second() == ([verdict] if verdict else [])


def test_every_loop_is_watched():
    assert {Loop.SUPERVISE}.union(*supervisor.LOOPS.values()) == set(Loop)


@pytest.mark.slow
def test_a_real_node_that_cannot_prune_says_so_and_goes_on_running_jobs(nodes, tickwell, client):
    with closing(connection.copy()) as holder, holder.cursor() as cursor:
        cursor.execute("BEGIN; LOCK jobs_retention")
        running = nodes.start("a")

        wait_for(lambda: "prune old runs" in running.row.fault, "it reports it", 30)

        health = tickwell("health", "a")
        assert health.returncode == 1
        assert "prune old runs" in health.stderr
        assert "lock timeout" in health.stderr or "did not answer" in health.stderr
        assert "prune old runs" in client.get("/healthz").json()["status"]
        assert running.row.leader
    assert outcome().state == "succeeded"
    wait_for(lambda: not running.row.fault, "it works again")
