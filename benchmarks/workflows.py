"""Workflows of Python steps on two nodes, beside Temporal's development server.

Each figure is the time from the workflow's instant until the sink hears from its last step.
"""

import argparse
import socket
import statistics
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.bursts import every
from benchmarks.contenders import Tickwell
from benchmarks.rig import Rig, free_port, run, sleep_until, wait_for

TICKS, WARM_UPS = 7, 2  # One for each node.


def ping(rig: Rig, path: str) -> dict:
    return {
        "python": {"function": "benchmarks.calls.ping", "args": [urlsplit(rig.sink).port, path]}
    }


def define(rig: Rig, shape: str, count: int) -> list[dict]:
    """Steps that call the sink `count` times in all."""
    names = [f"step-{n}" for n in range(count - 1)]
    last = {"name": "last", **ping(rig, "/last")}
    if shape == "items":
        return [{"name": "each", "for_each": count - 1, **ping(rig, "/step")}, last]
    if shape == "wide":
        steps = [{"name": name, "needs": [], **ping(rig, "/step")} for name in names]
        return [*steps, last | {"needs": names}]
    return [*({"name": name, **ping(rig, "/step")} for name in names), last]


def median_of(rig: Rig, who: str, ticks: range, count: int) -> float:
    hits = rig.hits()
    if len(hits) != count * len(ticks):
        sys.exit(f"{who}: {len(hits)} calls, where {count * len(ticks)} were due")
    ends = sorted(hit.at for hit in hits if hit.path == "/last")
    took = [end - tick for end, tick in zip(ends, ticks, strict=True)]
    print(f"  {who}:", " ".join(f"{seconds:.3f}" for seconds in took), flush=True)
    return statistics.median(took[WARM_UPS:])


def tickwell(shape: str, count: int, period: int, times: int = TICKS) -> float:
    with Rig() as rig:
        product = Tickwell(rig)
        for name in "ab":
            product.start_node(name)
        wait_for(lambda: rig.sql("SELECT count(*) FROM cluster_node") == "2\n", 30, "both join")
        first = int(time.time()) + 4
        ticks = range(first, first + times * period, period)
        product.apply(
            [{"name": "flow", "triggers": [every(ticks)], "steps": define(rig, shape, count)}]
        )
        sleep_until(ticks.stop)
        return median_of(rig, "Tickwell", ticks, count)


def temporal(options: argparse.Namespace, shape: str, count: int, period: int) -> float:
    with Rig() as rig:
        port = free_port()
        rig.spawn(options.temporal, "server", "start-dev", "--headless", "--port", str(port))
        wait_for(lambda: not socket.create_connection(("127.0.0.1", port)).close(), 30, "Temporal")
        first = int(time.time()) + 4
        ticks = range(first, first + 5 * period, period)
        given = (f"127.0.0.1:{port}", urlsplit(rig.sink).port, count, shape, *ticks)
        run(options.python, "-m", "benchmarks.temporal_peer", *map(str, given))
        return median_of(rig, "Temporal", ticks, count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=("row", "wide", "items"))
    parser.add_argument("--temporal", type=Path, help="its `temporal` program")
    parser.add_argument("--python", type=Path, help="an interpreter that has `temporalio`")
    options = parser.parse_args()
    # A job has at most 200 steps, so the join is the 200th.
    for shape, count, their_period in (("row", 40, 5), ("wide", 200, 1)):
        if shape in options.cases:
            line = f"{count} steps, {shape}: {(ours := tickwell(shape, count, 1)):.3f} s"
            if options.temporal:
                theirs = temporal(options, shape, count, their_period)
                line += f"; Temporal {theirs:.3f} s, {theirs / ours:.1f}x"
            print(line, flush=True)
    if "items" in options.cases:
        few, many = tickwell("items", 1001, 1, 5), tickwell("items", 10_001, 6, 5)
        print(f"1,000 items: {few:.2f} s; 10,000: {many:.2f} s, {many / few:.1f}x")


if __name__ == "__main__":
    main()
