"""Run policies, alone and together, on two real nodes."""

import shutil
import time
from datetime import timedelta
from itertools import pairwise

import pytest
from django.db.models import F

from cluster.models import Event, Node
from cluster.operations import set_draining
from jobs.engine.sql import database_now
from jobs.models import Run, Trigger
from jobs.operations.pausing import set_jobs_paused
from jobs.operations.pools import save_pools
from jobs.operations.running import cancel, rerun, run_now
from tests.rig.jobs import (
    ADMIN,
    EVERY_SECOND,
    ended,
    history,
    in_seconds,
    outcome,
    reaches,
    save,
    save_all,
    spec,
    start,
)
from tests.rig.nodes import QUICK
from tests.rig.waiting import wait_for


@pytest.fixture
def two(nodes):
    return nodes.start_all("a", "b", env=QUICK)


def never_overlap(runs):
    started = sorted((run for run in runs if run.finished_at), key=lambda run: run.started_at)
    return all(one.finished_at <= other.started_at for one, other in pairwise(started))


def settled(job, slots):
    def done():
        runs = history(job)
        return len(runs) >= slots and all(run.finished_at for run in runs) and runs

    return wait_for(done, f"{job} has settled", 30)


def test_each_overlap_policy_judges_a_slot_that_finds_the_job_running(two):
    trigger = EVERY_SECOND | {"starts_at": in_seconds(1), "max_runs": 4}
    command = "sleep 3.5"
    policies = ("queue", "skip", "replace", "allow")
    jobs = save_all(spec(name, trigger, shell=command, overlap=name) for name in policies)

    queue, skip, replace, allow = (settled(job, 4) for job in jobs)

    assert [run.state for run in queue] == ["succeeded", "succeeded", "skipped", "skipped"]
    assert queue[2].reason == "an earlier slot was already waiting (overlap: queue)"
    assert [run.state for run in skip] == ["succeeded", "skipped", "skipped", "skipped"]
    assert replace[-1].state == "succeeded"
    assert all("took its place (overlap: replace)" in run.reason for run in replace[:-1])
    assert [run.state for run in allow] == ["succeeded"] * 4
    assert allow[2].started_at < allow[0].finished_at
    for runs in (queue, skip, replace):
        assert never_overlap(run for run in runs if run.started_at)


def test_catch_up_goes_in_order_with_no_overlap_even_if_overlap_is_allowed(nodes):
    trigger = {"cron": "0 0 * * * *", "misfire": "run_all", "misfire_limit": 6}
    jobs = save_all(spec(p, trigger, shell="sleep 0.1", overlap=p) for p in ("skip", "allow"))
    Trigger.objects.update(next_at=F("next_at") - timedelta(days=1))

    nodes.start_all("a", "b")

    for job in jobs:
        missed, *caught_up = settled(job, 7)[:7]
        assert (missed.state, missed.count >= 18) == ("missed", True)
        assert {(run.cause, run.state) for run in caught_up} == {("catch_up", "succeeded")}
        assert caught_up == sorted(caught_up, key=lambda run: run.started_at)
        assert never_overlap(caught_up)


def test_misfire_holds_when_only_the_workers_were_down(nodes):
    nodes.start("planner", "--role", "scheduler")
    first = in_seconds(2)  # A slot that passes before its job is saved is not owed.
    trigger = EVERY_SECOND | {"starts_at": first, "ends_at": first + timedelta(seconds=3)}
    trigger["misfire_threshold"] = "1s"
    policies = ("skip", "run_once", "run_all")
    jobs = save_all(
        spec(f"{misfire}-{overlap}", trigger | {"misfire": misfire}, overlap=overlap)
        for overlap in ("queue", "allow")
        for misfire in policies
    )
    stranded = Run.objects.filter(
        job=jobs[-1], reason="no node can take it: no worker is available"
    )
    wait_for(lambda: stranded.count() == 4, "every slot is overdue")

    nodes.start("worker", "--role", "worker")

    wait_for(lambda: not Run.objects.filter(finished_at=None).exists(), "all is settled")
    assert [[(run.state, run.count) for run in history(job)] for job in jobs] == 2 * [
        [("missed", 4)],
        [("missed", 3), ("succeeded", 1)],
        [("succeeded", 1)] * 4,
    ]


def test_a_retry_is_replaced_by_the_next_slot_and_is_not_retried_again(two):
    first = in_seconds(1)
    job = save(
        "flaky",
        {"every": "2s", "starts_at": first, "max_runs": 2},
        shell=f"""[ $(date -d $TICKWELL_SCHEDULED_FOR +%s) != {first.timestamp():.0f} ] && exit 0
            [ $TICKWELL_ATTEMPT = 1 ] && exit 1; sleep 600""",
        overlap="replace",
        retries=5,
        retry_delay="100ms",
    )

    runs = settled(job, 3)

    assert [(run.attempt, run.state) for run in runs] == [
        (1, "failed"),
        (2, "cancelled"),
        (1, "succeeded"),
    ]
    assert never_overlap(runs)


def test_a_retry_waits_through_a_pause_and_runs_on_resume(two):
    job = save(
        shell="[ $TICKWELL_ATTEMPT = 2 ] || [ $TICKWELL_PARAM_OK ]", retries=1, retry_delay="1s"
    )
    ended(start(job))
    set_jobs_paused(ADMIN, [job], True)
    retry = Run.objects.get(attempt=2)
    wait_for(lambda: time.time() > retry.due_at.timestamp() + 0.3, "the retry is overdue")

    assert ended(start(job, ok="yes")).state == "succeeded"
    assert Run.objects.get(attempt=2).state == "waiting"
    set_jobs_paused(ADMIN, [job], False)

    assert ended(retry).state == "succeeded"


def test_a_pool_limits_runs_across_nodes_and_priority_goes_first(two):
    save_pools(ADMIN, {"warehouse": 2})
    specs = [spec(f"j{n}", shell="sleep 0.3", pool="warehouse", priority=n) for n in range(8)]
    runs = [ended(run) for run in run_now(ADMIN, save_all(specs))]

    def at_once(instant):
        return sum(run.started_at <= instant < run.finished_at for run in runs)

    assert max(at_once(run.started_at) for run in runs) == 2
    assert max(run.started_at for run in runs[6:]) < min(run.started_at for run in runs[:4])


def test_a_job_goes_to_its_first_available_node(nodes):
    first = nodes.start("first", "--processes", "1", env=QUICK)
    nodes.start("second", env=QUICK)
    nodes.start("other", "--label", "gpu", "--label", "eu", env=QUICK)
    job = save("placed", nodes=["absent", "first", "second"])
    assert {outcome(f"gpu{n}", labels=["gpu"]).node for n in range(4)} == {"other"}
    assert {ended(start(job)).node for _ in range(4)} == {"first"}

    filler = reaches(start(save("filler", shell="sleep 600", nodes=["first"])), "running")
    assert ended(start(job)).node == "second"
    cancel(ADMIN, [filler])
    assert (ended(filler).state, ended(filler).reason) == ("cancelled", "cancelled by tester")

    set_draining(ADMIN, "first", True)
    assert ended(start(job)).node == "second"
    set_draining(ADMIN, "first", False)
    assert ended(start(job)).node == "first"

    first.kill()
    assert ended(start(job)).node == "second"

    nowhere = start(save("nowhere", labels=["gpu", "us"]))
    explained = wait_for(Run.objects.filter(pk=nowhere.pk).exclude(reason="").first, "it says why")
    assert explained.reason.endswith("none that is available has the labels gpu, us")


def test_followers_start_once_after_the_last_attempt_and_when_a_node_dies(two):
    parent = save("parent", shell="exit 1", retries=1, retry_delay="100ms")
    held = save("held", shell="sleep 600", nodes=["a"])
    on_success, on_failure, mourner = save_all([
        spec("on-success", {"after": "parent"}),
        spec("on-failure", {"after": "parent", "outcome": "failure", "same_node": True}),
        spec("mourner", {"after": "held", "outcome": "any"}),
    ])  # fmt: skip
    start(parent)

    [follower] = settled(on_failure, 1)
    last = history(parent)[-1]
    assert (last.attempt, follower.node, follower.origin) == (2, last.node, f"run {last.pk}")
    assert not history(on_success)

    reaches(start(held), "running")
    two[0].kill()
    assert [(run.state, run.node) for run in settled(mourner, 1)] == [("succeeded", "b")]


def test_a_fixed_delay_counts_from_the_end_of_the_previous_run(two):
    job = save("delayed", {"delay": "1s", "max_runs": 3}, shell="sleep 0.3")

    runs = settled(job, 3)

    assert [b.scheduled_for - a.finished_at for a, b in pairwise(runs)] == [
        timedelta(seconds=1)
    ] * 2
    [again] = rerun(ADMIN, runs[:1])
    assert (ended(again).state, again.attempt, again.slot) == ("succeeded", 2, runs[0].slot)
    assert Trigger.objects.get().next_at is None


def test_edits_and_pauses_as_slots_fall_due_double_none_and_lose_none(two, target):
    first = in_seconds(1)
    trigger = EVERY_SECOND | {"starts_at": first}
    paused = save("paused", trigger, http=f"{target.url}/paused", overlap="allow")
    pauses, edits = [], 0
    while time.time() < first.timestamp() + 5.3:
        edits += 1
        changing = {"params": {"edit": edits}, "timezone": ["UTC", "Asia/Tokyo"][edits // 2 % 2]}
        save("edited", trigger | changing, http=f"{target.url}/edited", overlap="allow")
        began = time.time()
        set_jobs_paused(ADMIN, [paused], True)
        set_jobs_paused(ADMIN, [paused], False)
        pauses.append((began, time.time()))
        time.sleep(edits % 5 * 0.02)
    slots = [first.timestamp() + second for second in range(7)]

    def called(path):
        return sorted(call.slot for call in target.calls_to(path) if call.slot <= slots[-1])

    wait_for(lambda: slots[-1] in called("/edited") and slots[-1] in called("/paused"), "the last")
    active = {slot for slot in slots if not any(a <= slot <= b for a, b in pauses)}
    assert called("/edited") == slots
    assert len(called("/paused")) == len(set(called("/paused")))
    assert active <= set(called("/paused"))


@pytest.mark.skipif(not shutil.which("faketime"), reason="faketime is not installed")
def test_a_wrong_or_stepping_clock_causes_no_early_run_repeat_or_death(nodes, target, tmp_path):
    clock = tmp_path / "clock"
    clock.write_text("+5m")
    # libfaketime shifts the deadline of Python's sleep, although that is on the monotonic clock.
    (tmp_path / "sitecustomize.py").write_text(
        "import select, time\ntime.sleep = lambda seconds: select.select([], [], [], seconds)\n"
    )
    env = QUICK | {
        "PYTHONPATH": str(tmp_path),
        "FAKETIME_TIMESTAMP_FILE": str(clock),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }
    prefix = ("faketime", "-m", "-f", "+0", "env", "-u", "FAKETIME")
    nodes.launch("fast", env=env, prefix=prefix)
    wait_for(lambda: Node.objects.filter(clock_offset__gt=290).exists(), "its clock is ahead")
    nodes.start("true", env=QUICK)
    placements = {"fast": ["fast"], "true": ["true"], "either": []}
    trigger = EVERY_SECOND | {"max_runs": 6}
    jobs = save_all(
        spec(name, trigger, http=f"{target.url}/{name}", overlap="allow", nodes=names)
        for name, names in placements.items()
    )
    wait_for(lambda: len(target.calls_to("/fast")) >= 2, "it fires")

    clock.with_name("next").write_text("-55m")
    clock.with_name("next").replace(clock)

    runs = [run for job in jobs for run in settled(job, 6)]
    wait_for(Node.objects.filter(name="fast", clock_offset__lt=-3000).exists, "its clock is behind")
    assert {(run.state, run.node) for run in runs} == {("succeeded", "fast"), ("succeeded", "true")}
    now = database_now()  # A time taken from the wrong clock would fall outside these bounds.
    assert all(run.scheduled_for <= run.started_at <= run.finished_at <= now for run in runs)
    assert len({(call.path, call.slot) for call in target.calls}) == len(target.calls) == 18
    assert all(call.at >= call.slot for call in target.calls)
    assert not Event.objects.filter(kind="died").exists()
