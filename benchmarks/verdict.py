"""The promises, checked against what the target saw."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import combinations
from types import SimpleNamespace

from benchmarks.rig import Hit, Rig

RUNS = """select json_agg(run) from (
    select run.id, job.name as job, attempt, cause, recoveries, state, reason, count, node,
        extract(epoch from scheduled_for)::int as slot, extract(epoch from started_at) as started
    from jobs_run run join jobs_job job on job.id = job_id order by attempt) run"""
DEATHS = """select coalesce(json_agg(json_build_array(node, extract(epoch from at))), '[]')
    from cluster_event where kind = 'died'"""
CALM_SLOTS = 3  # The last slots come well after the last fault, so they must succeed.
# The target hears of a killed caller a moment after the kill.
HANG_UP_SECONDS = 0.05

Run = SimpleNamespace
Freeze = tuple[str, float, float]  # Who was frozen, from when and until when.


def violations(rig: Rig, jobs: list[dict], slots: range, freezes: list[Freeze]) -> list[str]:
    runs = {run["id"]: Run(**run) for run in json.loads(rig.sql(RUNS))}
    hits = rig.hits()
    by_name = {job["name"]: job for job in jobs}
    return [
        *_doubled(hits, runs),
        *_unaccounted(by_name, runs, slots),
        *_unsettled(by_name, runs, slots),
        *_overlapping(by_name, hits, runs, json.loads(rig.sql(DEATHS)), freezes),
    ]


def _identity(hit: Hit) -> tuple[str, int, int]:
    slot = datetime.fromisoformat(hit.headers["tickwell-scheduled-for"]).timestamp()
    return hit.path.rpartition("/")[2], int(slot), int(hit.headers["tickwell-attempt"])


def _doubled(hits: list[Hit], runs: dict[int, Run]) -> Iterator[str]:
    calls = Counter(map(_identity, hits))
    yield from (f"started {times} times: {call}" for call, times in calls.items() if times > 1)
    for hit in hits:
        run = runs.get(int(hit.headers["tickwell-run-id"]))
        if not (run and run.started and (run.job, run.slot, run.attempt) == _identity(hit)):
            yield f"not a recorded attempt: {_identity(hit)}, {run}"
        elif hit.at < run.slot:
            yield f"early: {run}"
    for run in runs.values():
        if run.state == "succeeded" and (run.job, run.slot, run.attempt) not in calls:
            yield f"succeeded with no call: {run}"


def _unaccounted(jobs: dict[str, dict], runs: dict[int, Run], slots: range) -> Iterator[str]:
    firsts = (run for run in runs.values() if run.attempt == 1)
    covered = Counter((run.job, run.slot + n) for run in firsts for n in range(run.count))
    for job in jobs:
        yield from (
            f"{covered[job, s]} rows for {job} at {s}" for s in slots if covered[job, s] != 1
        )


def _unsettled(jobs: dict[str, dict], runs: dict[int, Run], slots: range) -> Iterator[str]:
    before: dict[tuple[str, int], Run] = {}
    for run in runs.values():
        previous = before.get((run.job, run.slot))
        asked_for = jobs[run.job].get("recover") or jobs[run.job].get("retries")
        if previous and not (asked_for and previous.state in ("lost", "failed")):
            yield f"an attempt that no one asked for: {run}"
        if run.state in ("waiting", "running"):
            yield f"stuck: {run}"
        before[run.job, run.slot] = run
    for last in before.values():
        job = jobs[last.job]
        if job.get("recover") and last.state == "lost" and last.recoveries < 3:
            yield f"lost despite recover: {last}"
        if (
            job["overlap"] == "allow"
            and last.slot in slots[-CALM_SLOTS:]
            and last.state != "succeeded"
        ):
            yield f"did not recover: {last}"


def _overlapping(
    jobs: dict[str, dict],
    hits: list[Hit],
    runs: dict[int, Run],
    deaths: list[tuple[str, float]],
    freezes: list[Freeze],
) -> Iterator[str]:
    """Calls of one job that were open at the same time, though its policy forbids that.

    One overlap is allowed: a node that was declared dead may still be running its copy. With
    stop_if_isolated it must have stopped it, unless it was frozen and so could not.
    """
    calls = defaultdict(list)
    for hit in hits:
        run = runs.get(int(hit.headers["tickwell-run-id"]))
        if run and run.started and jobs[run.job]["overlap"] != "allow":
            calls[run.job].append((run.started, hit.at, hit.ended, run))
    for name, spans in calls.items():
        for (_, began, ended, run), (claimed, *other, _) in combinations(
            sorted(spans, key=lambda s: s[0]), 2
        ):
            if min(ended, other[1]) - max(began, other[0]) <= HANG_UP_SECONDS:
                continue
            was_cut_off = any(
                node == run.node and run.started <= at <= claimed for node, at in deaths
            )
            was_frozen = any(
                node == run.node and a <= ended and b >= run.started for node, a, b in freezes
            )
            if not was_cut_off or (jobs[name].get("stop_if_isolated") and not was_frozen):
                yield f"overlapped from {other[0]:.3f} until {ended:.3f}: {run}"
