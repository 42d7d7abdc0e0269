"""How long each kind of failure holds work up, with default settings. It fails past a limit.

The tests check what happens after these failures, and in what order. This checks how soon.
"""

import argparse
import math
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime

import psutil

from benchmarks.contenders import Tickwell
from benchmarks.rig import HERE, Hit, Rig, kill_family, sleep_until, wait_for
from tests.rig.processes import family_of, is_running, named
from tests.rig.proxy import Proxy

SLOTS = 20  # More than are planned ahead, so that the next leader has to plan the last.
JOBS = 6
LEADS = "select 1 from cluster_lease where holder_id is not null"
LEASE_ENDS = "select extract(epoch from expires_at) from cluster_node where name = 'a'"
UNIT = HERE.parent / "deploy/systemd/tickwell-node.service"
IGNORES_SIGTERM = "trap '' TERM; exec sleep 600"
KILL_AFTER = 10  # The default. Only a cancel waits for it: the other failures here must not.

Figure = tuple[str, float, float]  # What was timed, its seconds, and the most that it may take.


def start_leader(rig: Rig, tickwell: Tickwell, *options: str) -> subprocess.Popen:
    node = tickwell.start_node("a", *options)
    wait_for(lambda: rig.sql(LEADS), 20, "a leads")
    return node


def start_leader_behind(proxy: Proxy, rig: Rig, tickwell: Tickwell) -> subprocess.Popen:
    tickwell.env["DATABASE_URL"] = f"postgresql://postgres@127.0.0.1:{proxy.port}/postgres"
    node = start_leader(rig, tickwell)
    tickwell.env["DATABASE_URL"] = rig.database_url
    return node


def start_command(tickwell: Tickwell, node: subprocess.Popen, **settings: object) -> psutil.Process:
    tickwell.apply([{"name": "long", "shell": {"command": IGNORES_SIGTERM}, **settings}])
    tickwell.call("run", "long")
    return wait_for(lambda: named("sleep", family_of(node.pid)), 20, "the command starts")[0]


def load_ticks(rig: Rig, tickwell: Tickwell, seconds_ahead: int) -> int:
    first = math.ceil(time.time() + seconds_ahead)
    tickwell.load([f"{rig.sink}/tick/{n}" for n in range(JOBS)], 1, first)
    return first


def worst_lateness(rig: Rig, first: int) -> Figure:
    sleep_until(first + SLOTS + 1)
    ticks = (hit for hit in rig.hits() if hit.path.startswith("/tick/"))
    calls = ((datetime.fromisoformat(h.headers["tickwell-scheduled-for"]), h.at) for h in ticks)
    late = [at - slot.timestamp() for slot, at in calls if slot.timestamp() < first + SLOTS]
    if len(late) != JOBS * SLOTS:
        sys.exit(f"{len(late)} calls for {JOBS * SLOTS} slots")
    return "the worst lateness", max(late), 1


def seconds_until(condition: Callable[[], object], what: str) -> float:
    began = time.monotonic()
    wait_for(condition, 30, what)
    return time.monotonic() - began


def leader_killed(rig: Rig, tickwell: Tickwell) -> Iterator[Figure]:
    leader = start_leader(rig, tickwell)
    tickwell.apply([{"name": "held", "http": {"url": f"{rig.sink}/hold/"}, "recover": True}])
    tickwell.call("run", "held")
    wait_for(rig.hits, 20, "the held call starts")
    for name in "bc":
        tickwell.start_node(name)
    first = load_ticks(rig, tickwell, 4)
    sleep_until(first + 0.5)
    kill_family(leader)
    yield worst_lateness(rig, first)
    _, again = (hit.at for hit in rig.hits() if hit.path == "/hold/")
    yield "from the lease's end to the recovery", again - float(rig.sql(LEASE_ENDS)), 2


def restarted(rig: Rig, tickwell: Tickwell) -> Iterator[Figure]:
    """The only node crashes five times, and is started again as its systemd unit would do it."""
    delay = int(re.search(r"RestartSec=(\d+)ms", UNIT.read_text())[1]) / 1000
    node = start_leader(rig, tickwell)
    gaps = []
    for number in range(5):
        name = f"held-{number}"
        tickwell.apply(
            [{"name": name, "http": {"url": f"{rig.sink}/hold/{name}"}, "recover": True}]
        )
        tickwell.call("run", name)

        def calls(path: str = f"/hold/{name}") -> list[Hit]:
            return [hit for hit in rig.hits() if hit.path == path]

        wait_for(calls, 20, "the held call starts")
        killed = time.time()
        kill_family(node)
        node.wait()
        time.sleep(delay)
        node = tickwell.start_node("a")
        [again] = wait_for(lambda: calls()[1:], 20, "the call is made again")
        tickwell.check_recovery(calls()[0], again)
        gaps.append(again.at - killed)
    yield "from the crash to the recovery, at the median", statistics.median(gaps), 1.6
    yield "from the crash to the recovery, at worst", max(gaps), 3


def scheduler_killed(rig: Rig, tickwell: Tickwell) -> Iterator[Figure]:
    main = start_leader(rig, tickwell, "--role", "scheduler")
    tickwell.start_node("b", "--role", "scheduler", "--backup")
    tickwell.start_node("c", "--role", "worker")
    first = load_ticks(rig, tickwell, 4)
    sleep_until(first + 0.5)
    kill_family(main)
    sleep_until(first + 8)
    tickwell.start_node("a", "--role", "scheduler")
    yield worst_lateness(rig, first)


def leader_silent(rig: Rig, tickwell: Tickwell) -> Iterator[Figure]:
    """It goes silent as it commits its first plan, and so with the triggers locked."""
    with closing(Proxy(rig.db_port)) as proxy:
        start_leader_behind(proxy, rig, tickwell)
        tickwell.start_node("b")
        swallowed = proxy.on(b"INSERT INTO jobs_run", b"COMMIT", then="swallow")
        first = load_ticks(rig, tickwell, 10)
        wait_for(swallowed.is_set, 20, "a plans")
        proxy.stall()
        yield worst_lateness(rig, first)


def isolated(rig: Rig, tickwell: Tickwell) -> Iterator[Figure]:
    with closing(Proxy(rig.db_port)) as proxy:
        node = start_leader_behind(proxy, rig, tickwell)
        command = start_command(tickwell, node, stop_if_isolated=True)
        proxy.stall()
        wait_for(lambda: not is_running(command), 20, "the command is stopped")
        yield "from the lease's end to the command's", time.time() - float(rig.sql(LEASE_ENDS)), 0


def processes_killed(rig: Rig, tickwell: Tickwell) -> Iterator[Figure]:
    node = start_leader(rig, tickwell)
    start_command(tickwell, node).parent().kill()
    lost = "select 1 from jobs_run where state = 'lost'"
    yield "the dispatcher: until its run is lost", seconds_until(lambda: rig.sql(lost), "lost"), 4

    command = start_command(tickwell, node)
    tickwell.call("cancel", rig.sql("select max(id) from jobs_run").strip())
    ended = seconds_until(lambda: not is_running(command), "the command ends")
    yield "a cancel: until the command ends, beyond its kill_after", ended - KILL_AFTER, 1.5

    start_command(tickwell, node)
    family = family_of(node.pid)
    node.kill()
    ended = seconds_until(lambda: not any(map(is_running, family)), "every process ends")
    yield "the supervisor: until nothing is left", ended, 3


def main() -> None:
    every = (leader_killed, restarted, scheduler_killed, leader_silent, isolated, processes_killed)
    failures = {failure.__name__: failure for failure in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("failure", nargs="?", choices=failures, help="default: each in turn")
    chosen, too_slow = parser.parse_args().failure, False
    for name in [chosen] if chosen else failures:
        with Rig() as rig:
            for what, seconds, limit in failures[name](rig, Tickwell(rig)):
                print(f"{name}, {what}: {seconds:.2f} s (at most {limit} s)", flush=True)
                too_slow |= seconds > limit
    sys.exit(too_slow)


if __name__ == "__main__":
    main()
