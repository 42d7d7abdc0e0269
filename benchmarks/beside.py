"""Whether one job's load slows another's. Each fails if it misses its limit.

    python -m benchmarks.beside backfill|backlog [--seconds 40]

`backfill` runs 10,000 slots of an instant call. `backlog` times 50 jobs that are due every second,
alone and then beside that backfill and 100,000 tasks that wait in a pool.
"""

import argparse
import json
import statistics
import sys
import time

from benchmarks.at_once import start_nodes
from benchmarks.contenders import Tickwell, iso
from benchmarks.rig import Rig, sleep_until, wait_for
from benchmarks.tasks import Web

SLOTS, TASKS, JOBS = 10_000, 100_000, 50
BACKFILL_RATE, LEVEL, BACKLOG_RATIO = 200, 1.5, 2


def start_backfill(tickwell: Tickwell) -> None:
    job = {"name": "old", "http": {"url": f"{tickwell.rig.sink}/old"}}
    tickwell.apply([job | {"triggers": [{"cron": "0 * * * *"}]}])
    end = time.time() // 3600 * 3600 - 1
    tickwell.call("backfill", "old", "--from", iso(end - SLOTS * 3600), "--to", iso(end))


def backfill(_: argparse.Namespace) -> bool:
    with Rig() as rig:
        start_nodes(tickwell := Tickwell(rig), "ab")
        start_backfill(tickwell)
        left = "SELECT 1 FROM jobs_run WHERE state = 'waiting' AND cause = 'backfill' LIMIT 1"
        wait_for(lambda: time.sleep(3) or not rig.sql(left), 900, "the backfill ends")
        time.sleep(1)
        hits = rig.hits()
    slots = [hit.headers["tickwell-scheduled-for"] for hit in hits]
    if len(set(slots)) < SLOTS or slots[:SLOTS] != sorted(slots)[:SLOTS]:
        sys.exit("the slots were not each called, in order")
    fifth = SLOTS // 5
    rates = [fifth / (hits[n + fifth - 1].at - hits[n].at) for n in range(0, SLOTS, fifth)]
    rate = SLOTS / (hits[SLOTS - 1].at - hits[0].at)
    print(f"backfill: {rate:.0f} runs a second; by fifths", *(f"{each:.0f}" for each in rates))
    return rate >= BACKFILL_RATE and max(rates) <= LEVEL * min(rates)


def lateness(rig: Rig, seconds: int) -> float:
    """The 99th percentile of the 50 jobs' over the coming seconds: the median of four windows."""
    first = int(time.time()) + 2
    sleep_until(first + seconds + 0.5)
    hits = [hit.at for hit in rig.hits() if hit.path.startswith("/steady/")]
    step = seconds // 4
    windows = [
        [at % 1 for at in hits if n <= at < n + step] for n in range(first, first + 4 * step, step)
    ]
    if {len(window) for window in windows} != {JOBS * step}:
        sys.exit("some of the steady jobs' calls were lost, or over a second late")
    tails = [statistics.quantiles(window, n=100)[-1] for window in windows]
    print("  each window:", *(f"{tail * 1000:.1f}" for tail in tails), flush=True)
    return statistics.median(tails)


def backlog(options: argparse.Namespace) -> bool:
    with Rig() as rig:
        web = Web(tickwell := Tickwell(rig))
        start_nodes(tickwell, "ab")
        (file := rig.folder / "pools.json").write_text(json.dumps({"pools": {"one": 1}}))
        tickwell.call("apply", file)
        tickwell.load([f"{rig.sink}/steady/{n}" for n in range(JOBS)], 1, int(time.time()) + 3)
        time.sleep(5)
        alone = lateness(rig, options.seconds)
        task = {"at": iso(time.time()), "pool": "one", "timeout": "1h"}
        task["http"] = {"url": f"{rig.sink}/hold/task"}
        for _ in range(TASKS // 5000):
            web.call("tasks", json.dumps([task] * 5000).encode())
        start_backfill(tickwell)
        beside = lateness(rig, options.seconds)
        done = sum(hit.path == "/old" for hit in rig.hits())
    print(f"backlog: p99 {alone * 1000:.1f} ms late alone, and {beside * 1000:.1f} ms beside it:")
    print(f"{beside / alone:.1f}x, while {done:,} slots of the backfill ran")
    return beside <= BACKLOG_RATIO * alone


def main() -> None:
    benchmarks = {one.__name__: one for one in (backfill, backlog)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--seconds", type=int, default=40)
    options = parser.parse_args()
    sys.exit(not benchmarks[options.benchmark](options))


if __name__ == "__main__":
    main()
