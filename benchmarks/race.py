"""Race Tickwell against Quartz: two nodes, one durable PostgreSQL, times taken at the target.

From the project's root:  python -m benchmarks.race burst|steady|failover [--only tickwell]
Quartz needs a JDK and Debian's libquartz2-java, libpostgresql-jdbc-java, libhikaricp-java,
libc3p0-java and libslf4j-java.
"""

import argparse
import math
import statistics
import sys
import time
from itertools import chain

from benchmarks.contenders import CONTENDERS
from benchmarks.rig import Rig, kill_family, memory_mb, sleep_until, wait_for


def next_tick(period: int, lead: float) -> int:
    return math.ceil((time.time() + lead) / period) * period


def lateness(contender: type, jobs: int, period: int, ticks: int) -> list[list[float]]:
    """For each tick, how long after it each job's call arrived. A lost or extra call is fatal."""
    with Rig() as rig:
        scheduler = contender(rig)
        first = next_tick(period, 10 + jobs / 400)
        scheduler.load([f"{rig.sink}/job/{n}" for n in range(jobs)], period, first)
        rig.sql("vacuum analyze")
        nodes = [scheduler.start_node(name) for name in ("a", "b")]
        end = first + ticks * period
        sleep_until(end + 0.5)
        memory = memory_mb(nodes[0])
        print(f"  memory of one node: {memory:.0f} MB")
        # Quartz aims up to 2 ms early, so the tick after the last can begin before `end`.
        hits = [hit for hit in rig.hits() if hit.at < end - 0.01]
        calls: dict[str, list[float]] = {}
        for hit in hits:
            calls.setdefault(hit.path, []).append(hit.at)
        if wrong := jobs - sum(len(times) == ticks for times in calls.values()):
            sys.exit(f"{wrong} of {jobs} jobs were not called exactly {ticks} times")
        scheduler.check_calls(hits, range(first, end, period), memory)
    return [[t[n] - first - n * period for t in calls.values()] for n in range(ticks)]


def burst(contender: type, jobs: int = 5000) -> float:
    """Seconds until the last of many jobs due at one instant is called, once warmed up."""
    period = 20 if jobs <= 5000 else 30
    last = [max(tick) for tick in lateness(contender, jobs, period, ticks=6)]
    print("  last call of each tick:", " ".join(f"{seconds:.2f}" for seconds in last))
    return statistics.median(last[3:])


def steady(contender: type, jobs: int = 50) -> float:
    """The 99th percentile of lateness of jobs due every second: the median of five windows."""
    ticks = lateness(contender, jobs, period=1, ticks=110)
    windows = [[*chain(*ticks[start : start + 20])] for start in range(10, 110, 20)]
    tails = [statistics.quantiles(window, n=100)[-1] for window in windows]
    print("  each window:", " ".join(f"{seconds:.3f}" for seconds in tails))
    return statistics.median(tails)


def failover(contender: type, jobs: int = 1) -> float:
    """Mean seconds from the kill of the first node until its running jobs start on the second."""
    gaps = []
    # The kills fall evenly over Quartz's check-in interval of 7.5 s.
    for delay in (8.0, 9.5, 11.0, 12.5, 14.0):
        with Rig() as rig:
            scheduler = contender(rig)
            scheduler.load([f"{rig.sink}/hold/{n}" for n in range(jobs)], 5, next_tick(5, 3))
            doomed = scheduler.start_node("a")
            wait_for(lambda: len(rig.hits()) >= jobs, 40, "the jobs start")
            scheduler.start_node("b")
            time.sleep(delay)
            if len(rig.hits()) != jobs:
                sys.exit("a job started again while it was still running")
            killed = time.time()
            kill_family(doomed)
            wait_for(lambda: len(rig.hits()) >= 2 * jobs, 90, "the jobs are recovered")
            hits = rig.hits()
            scheduler.check_recovery(*[hit for hit in hits if hit.path == "/hold/0"][:2])
            gaps.append(hits[2 * jobs - 1].at - killed)
    print("  each kill:", " ".join(f"{seconds:.1f}" for seconds in gaps))
    return statistics.mean(gaps)


def main() -> None:
    races = {race.__name__: race for race in (burst, steady, failover)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("race", choices=races)
    parser.add_argument("--only", choices=CONTENDERS)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--need", type=float, default=0, help="fail below this ratio to Quartz")
    options = parser.parse_args()
    size = [options.jobs] if options.jobs else []
    seconds = {}
    for name in [options.only] if options.only else CONTENDERS:
        print(name, flush=True)
        seconds[name] = races[options.race](CONTENDERS[name], *size)
    figures = ", ".join(f"{name} {value:.3f} s" for name, value in seconds.items())
    if options.only:
        print(f"{options.race}: {figures}")
        return
    ratio = seconds["quartz"] / seconds["tickwell"]
    print(f"{options.race}: {figures}: {ratio:.1f}x")
    sys.exit(ratio < options.need)


if __name__ == "__main__":
    main()
