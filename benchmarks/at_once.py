"""Many runs at one instant, and a kill, a rate or a timeout. Each fails if it misses its limit."""

import argparse
import bisect
import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter

import psycopg

from benchmarks.contenders import Tickwell, iso
from benchmarks.rig import Hit, Rig, kill_family, sleep_until, wait_for
from benchmarks.tasks import Web
from tests.rig.processes import family_of, signal_each

JUST_BEFORE = 0.03  # A burst has been claimed by then, and is not yet marked as started.
MOST_LOST_UNCALLED = 100
RATE, RATE_TOLERANCE = 100, 0.05
CHILDREN, TIMEOUT, SIGNALLED_WITHIN = 8, 4, 0.2

MARKED = """SELECT coalesce(sum(cardinality(runs)), 0) FROM jobs_startmark
    WHERE owner = (SELECT id FROM cluster_node WHERE name = 'a')"""
TAKEN = "SELECT count(*) FROM jobs_run WHERE node = 'a'"
LEADER = "SELECT name FROM cluster_node JOIN cluster_lease ON holder_id = cluster_node.id"
# Each child notes when SIGTERM comes. It stays, since so many exits would delay the others' notes.
NOTES_SIGTERM = """for child in $(seq {children}); do (
  trap 'echo "$TICKWELL_RUN_ID ${{EPOCHREALTIME/,/.}}" >> {notes}' TERM
  while true; do read -t 60 <> {silent}; done
) & done; wait"""


def start_nodes(tickwell: Tickwell, names: str) -> dict[str, subprocess.Popen]:
    nodes = {name: tickwell.start_node(name) for name in names}
    joined = f"SELECT 1 FROM cluster_node OFFSET {len(names) - 1}"
    wait_for(lambda: tickwell.rig.sql(joined), 60, "the nodes join")
    return nodes


def load(tickwell: Tickwell, actions: list[dict]) -> int:
    """Gives the instant at which these jobs are due."""
    instant = int(time.time()) + 8 + len(actions) // 1000
    due = {"triggers": [{"at": iso(instant)}]}
    tickwell.apply([{"name": f"job-{n}"} | each | due for n, each in enumerate(actions)])
    tickwell.rig.sql("VACUUM ANALYZE")
    return instant


def await_endings(rig: Rig, count: int) -> None:
    ended = "SELECT count(*) FROM jobs_run WHERE state NOT IN ('waiting', 'running')"
    wait_for(lambda: time.sleep(1) or int(rig.sql(ended)) == count, 60, f"{count} runs end")


def calls_and_losses(rig: Rig, count: int) -> tuple[list[Hit], set[str]]:
    """Also the ids of the lost runs. Each of the others must have been called, and none twice."""
    await_endings(rig, count)
    hits, lost = rig.hits(), set(rig.sql("SELECT id FROM jobs_run WHERE state = 'lost'").split())
    called = {hit.headers["tickwell-run-id"] for hit in hits}
    if len({hit.path for hit in hits}) != len(hits) or len(called | lost) != count:
        sys.exit(f"{len(hits)} calls of {len(called)} runs, and {len(lost)} lost, for {count} due")
    return hits, lost


def killed_in_burst(rig: Rig, count: int, is_amid: bool) -> int:
    """How many were never called."""
    tickwell = Tickwell(rig)
    victim = start_nodes(tickwell, "ab")["a"]
    instant = load(tickwell, [{"http": {"url": f"{rig.sink}/{n}"}} for n in range(count)])
    with psycopg.connect(rig.database_url, autocommit=True) as database:
        sleep_until(instant - 1)
        family = family_of(victim.pid)  # Listing them is too slow to leave until the moment.
        sleep_until(instant - JUST_BEFORE)
        while is_amid and database.execute(MARKED).fetchone()[0] < count / 8:
            if time.time() > instant + 5:
                sys.exit("the node to be killed took too little of the burst")
            time.sleep(0.005)
        signal_each(family[::-1], signal.SIGKILL)
        killed_at = time.time()
        taken, marked = (database.execute(query).fetchone()[0] for query in (TAKEN, MARKED))
    if taken <= marked:
        sys.exit("the node had no runs reserved when it was killed, so this shows nothing")
    hits, lost = calls_and_losses(rig, count)
    print(
        f"killed at {killed_at - instant:+.3f} s, with {taken} runs taken and {marked} marked:"
        f" {len(hits)} of {count} called, the last at {hits[-1].at - instant:+.2f} s;"
        f" {len(lost)} lost, of which {count - len(hits)} were never called"
    )
    return count - len(hits)


def kill_before(rig: Rig, count: int = 4000) -> bool:
    return killed_in_burst(rig, count, is_amid=False) == 0


def kill_amid(rig: Rig, count: int = 4000) -> bool:
    return killed_in_burst(rig, count, is_amid=True) <= MOST_LOST_UNCALLED


def rate(rig: Rig, count: int = 10_000) -> bool:
    """Tasks in a pool with a rate, on three nodes. The leader is killed half way."""
    web = Web(tickwell := Tickwell(rig))
    nodes = start_nodes(tickwell, "abc")
    web.call("apply", json.dumps({"pools": {"partner": {"rate": f"{RATE}/s"}}}).encode())
    instant, ideal = int(time.time()) + 5 + count // 1000, count / RATE
    task = {"at": iso(instant), "pool": "partner"}
    tasks = [task | {"http": {"url": f"{rig.sink}/{n}"}} for n in range(count)]
    web.call("tasks", json.dumps(tasks).encode())
    sleep_until(instant + ideal / 2)
    kill_family(nodes[rig.sql(LEADER).strip()])
    sleep_until(instant + ideal * (1 + RATE_TOLERANCE))
    hits, lost = calls_and_losses(rig, count)
    times = [hit.at for hit in hits]
    busiest = max(bisect.bisect_left(times, at + 1) - n for n, at in enumerate(times))
    seconds = times[-1] - instant
    print(
        f"{len(hits)} of {count} tasks at {RATE}/s were called in {seconds:.1f} s, and"
        f" {len(lost)} lost; the most in any second was {busiest}"
    )
    return busiest <= RATE and abs(seconds / ideal - 1) <= RATE_TOLERANCE


def timeouts(rig: Rig, count: int = 64) -> bool:
    """From each run's deadline until the last of its children has noted SIGTERM."""
    start_nodes(tickwell := Tickwell(rig), "a")
    notes, silent = rig.folder / "signalled", rig.folder / "silent"
    os.mkfifo(silent)
    command = NOTES_SIGTERM.format(children=CHILDREN, notes=notes, silent=silent)
    job = {"shell": {"command": command}, "timeout": f"{TIMEOUT}s", "kill_after": "2s"}
    sleep_until(load(tickwell, [job] * count) + TIMEOUT + 2)
    await_endings(rig, count)
    starts = "SELECT id, extract(epoch FROM started_at) FROM jobs_run WHERE state = 'timed_out'"
    rows = (row.split("|") for row in rig.sql(starts).split())
    deadlines = {run_id: float(at) + TIMEOUT for run_id, at in rows}
    noted = [line.split() for line in notes.read_text().splitlines()]
    if Counter(run_id for run_id, _ in noted) != dict.fromkeys(deadlines, CHILDREN):
        sys.exit(f"{len(noted)} children of {len(deadlines)} runs that timed out noted SIGTERM")
    late = max(float(at) - deadlines[run_id] for run_id, at in noted)
    spread = max(deadlines.values()) - min(deadlines.values())
    print(
        f"{len(deadlines)} runs timed out within {spread:.3f} s of each other; their {len(noted)}"
        f" children were signalled at most {late:.3f} s late"
    )
    return len(deadlines) == count and late <= SIGNALLED_WITHIN


def main() -> None:
    benchmarks = {one.__name__: one for one in (kill_before, kill_amid, rate, timeouts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--count", type=int, help="of jobs or tasks")
    options = parser.parse_args()
    with Rig() as rig:
        sizes = [options.count] if options.count else []
        sys.exit(not benchmarks[options.benchmark](rig, *sizes))


if __name__ == "__main__":
    main()
