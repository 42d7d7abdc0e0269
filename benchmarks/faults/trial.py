"""One seed: set up a cluster, act on it, let it settle, and check what happened."""

import json
import math
import shutil
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from pathlib import Path
from random import Random

import psutil

from benchmarks.contenders import iso
from benchmarks.faults.actions import backups, edits, roles, shared, tampering, tasks, webhooks
from benchmarks.faults.actions.actor import Actor, Role
from benchmarks.faults.checks import CHECKS
from benchmarks.faults.checks.outcomes import lost_uncalled
from benchmarks.faults.checks.traces import misplaced_spans, runs_without_a_span
from benchmarks.faults.cluster import Cluster
from benchmarks.faults.evidence import Evidence, calls_in
from benchmarks.faults.jobs import (
    APP,
    CALENDARS,
    CONNECTION,
    JOBS,
    PACED_POOL,
    POOLS,
    RATES,
    new_app,
    new_calendar,
    new_connection,
)
from benchmarks.rig import Rig, sleep_until, wait_for
from tests.rig.processes import is_running

SETTLE_SECONDS = 60  # What has not happened by then is stuck.
LATEST_TASK_SECONDS = 4


def trial(
    seed: int, actions: int, lease: float, program: Path | None, tamper: bool
) -> dict[str, list[str]]:
    """The violations, by check."""
    chance, began = Random(seed), time.monotonic()
    with Rig() as rig, ExitStack() as stack:
        cluster = Cluster(rig, stack, chance, lease, program)
        _create_jobs(cluster, chance)
        cast = [Role("tamperer", tampering.ACTIONS, 0.5)] if tamper else list(roles(cluster))
        with cluster.project.taking_orders() if cluster.project else nullcontext():
            done = _act([Actor(cluster, role, seed) for role in cast], actions)
        found = {"jobs go on": list(_silent_jobs(cluster))}
        evidence = Evidence.gather(cluster, _settle(cluster))
        found |= {check.__name__.replace("_", " "): list(check(evidence)) for check in CHECKS}
        if cluster.is_new and not tamper:
            seen = (evidence, cluster.collector)
            found["runs have spans"] = _until_none(lambda: runs_without_a_span(*seen))
            found["spans are in their place"] = list(misplaced_spans(*seen))
            found["a restore repeats nothing"] = list(backups.restore(cluster, SETTLE_SECONDS))
        found["nodes stop cleanly"] = list(_stop(cluster))
        found["actions end"] = [
            entry.value
            for subject in cluster.log.subjects("violation")
            for entry in cluster.log["violation", subject]
        ]
        found = {check: violations for check, violations in found.items() if violations}
        print(f"seed {seed}: {done.total()} faults and actions in {time.monotonic() - began:.0f} s")
        _summarise(done, evidence)
        if found and not tamper:
            print(f"  the logs are in {_keep(rig, evidence, found)}")
        return found


def _create_jobs(cluster: Cluster, chance: Random) -> None:
    wait_for(lambda: cluster.have_joined(*cluster.nodes), SETTLE_SECONDS, "the nodes join")
    for name in POOLS:
        shared.save(cluster, "pool", name, {"size": 2})
    for name in CALENDARS:
        shared.save(cluster, "calendar", name, new_calendar(chance))
    tasks.log_hidden_jobs(cluster)
    port = cluster.target_port
    if cluster.is_new:
        shared.save(cluster, "pool", PACED_POOL, {"rate": RATES[0]})
        shared.save(cluster, "connection", CONNECTION, new_connection(port))
        shared.save(cluster, "app", APP, new_app(cluster.workplace, chance))
        webhooks.store_secret(cluster)
    edits.apply(cluster, {job: kind.new(job, port, chance) for job, kind in cluster.jobs.items()})


def _act(actors: list[Actor], actions: int) -> Counter[str]:
    """Until there have been that many. Each actor then undoes what it has left paused or broken."""
    done: list[str] = []
    enough = threading.Event()

    def count(name: str) -> None:
        done.append(name)
        if len(done) >= actions:
            enough.set()

    with ThreadPoolExecutor(len(actors)) as threads:
        try:
            acting = [threads.submit(actor.act_until, enough, count) for actor in actors]
            for each in acting:
                each.add_done_callback(lambda _: enough.set())
            for each in acting:
                each.result()
        finally:
            enough.set()
    return Counter(done)


def _until_none(find: Callable[[], list]) -> list:
    """What it still finds after a long wait in which that became no less."""
    fewest, deadline = math.inf, math.inf
    while (left := find()) and time.monotonic() < deadline:
        if len(left) < fewest:
            fewest, deadline = len(left), time.monotonic() + SETTLE_SECONDS
        time.sleep(1)
    return left


def _silent_jobs(cluster: Cluster) -> Iterator[str]:
    """With the faults over, each job that has slots left must be called for a new one."""
    since = time.time()
    owing = [
        job
        for job, kind in cluster.jobs.items()
        if kind.triggers[0] not in ("at", "webhook") and "max_runs" not in kind.trigger_settings
    ]

    def silent() -> list[str]:
        paths = " ".join(c.path for c in calls_in(cluster.rig.hits()) if c.scheduled_for > since)
        return [job for job in owing if f"/{job}/" not in paths]

    def earlier_calls() -> int:
        return sum(call.scheduled_for <= since for call in calls_in(cluster.rig.hits()))

    # A job of low priority rightly waits while its pool works off what the faults left.
    while True:
        before, left = earlier_calls(), _until_none(silent)
        if not left or earlier_calls() == before:
            return (f"{job} is never called again" for job in left)


def _settle(cluster: Cluster) -> float:
    """End the repeating triggers, and wait for the runs. Gives the time of the last slot."""
    last = int(time.time()) + LATEST_TASK_SECONDS

    def ended(job: str) -> dict:
        definition = cluster.log.latest(("job", job))
        triggers = [each | {"ends_at": iso(last)} for each in definition["triggers"]]
        return definition | {"triggers": triggers}

    def live() -> list[dict]:
        return list(cluster.api.items("runs", "state=waiting")) or list(
            cluster.api.items("runs", "state=running")
        )

    repeating = [
        job
        for job, kind in cluster.jobs.items()
        if kind.triggers[0] not in ("at", "after", "webhook")
    ]
    edits.apply(cluster, {job: ended(job) for job in repeating})
    sleep_until(last + max(kind.tick for kind in JOBS.values()))
    if cluster.project:
        _until_none(cluster.project.unsent)
    # Twice, since a run can end, and make another, between the two lists.
    _until_none(lambda: live() or live())
    return last


def _stop(cluster: Cluster) -> Iterator[str]:
    for node in cluster.nodes.values():
        if node.process.poll() is not None:
            yield f"{node.name} had exited"
        node.process.terminate()
    for node in cluster.nodes.values():
        try:
            if node.process.wait(SETTLE_SECONDS):
                yield f"{node.name} stopped with {node.process.returncode}"
        except subprocess.TimeoutExpired:
            yield f"{node.name} does not stop"
    # Whatever a node starts inherits its folder, even if it has left the node's family.
    for process in psutil.process_iter(["cwd", "cmdline"]):
        if process.info["cwd"] == str(cluster.workplace) and is_running(process):
            yield f"left behind: {process.info['cmdline']}"
    for path in cluster.rig.folder.glob("node-*.log"):
        if "Traceback" in (text := path.read_text()):
            yield f"{path.name}: {text[text.index('Traceback') :][:3000]}"


def _summarise(done: Counter[str], evidence: Evidence) -> None:
    slots = [slot for each in evidence.slots.values() for slot in each.values()]
    certain = [slot for slot in slots if slot.due == {True}]
    for counts in (done, Counter(run.state for run in evidence.runs)):
        print(" ", ", ".join(f"{count} {name}" for name, count in counts.most_common()))
    print(
        f"  {len(certain)} slots were due ({sum(slot.paused == {True} for slot in certain)} while"
        f" paused) and {len(slots) - len(certain)} may have been; {len(evidence.calls)} calls;"
        f" {len(lost_uncalled(evidence))} runs were lost and never called"
    )
    if opened := [run for run in evidence.runs if run.was_opened]:
        retries = sum(run.cause == "manual" and run.attempt > 1 for run in opened)
        states = Counter(child.state for run in opened for child in run.children)
        counts = ", ".join(f"{count} {state}" for state, count in states.most_common())
        print(f"  {len(opened)} workflows, {retries} of them retries; of their children {counts}")
    if (orders := evidence.orders).queues:
        runs = [run for run in evidence.runs if run.is_the_projects]
        states = Counter(f"{run.state} in {run.job}" for run in runs)
        counts = ", ".join(f"{count} {state}" for state, count in states.most_common())
        print(
            f"  the project enqueued {len(orders.queues)} tasks, and committed"
            f" {len(orders.committed)}; of their attempts {counts}"
        )


def _keep(rig: Rig, evidence: Evidence, found: dict[str, list[str]]) -> Path:
    kept = Path(f"{rig.folder}-kept")
    shutil.copytree(rig.folder, kept, ignore=shutil.ignore_patterns("pg", "home*", "work"))
    shutil.copy(rig.data / "log", kept / "database.log")
    asked = sorted(
        f"{entry.began:.3f} to {entry.ended:.3f} {' '.join(subject)}: {entry.value}\n"
        for subject, entries in evidence.log.entries.items()
        for entry in entries
    )
    (kept / "asked.log").write_text("".join(asked))
    (kept / "runs.log").write_text("".join(f"{run!r}\n" for run in evidence.with_children))
    (kept / "violations.json").write_text(json.dumps(found, indent=1))
    return kept
