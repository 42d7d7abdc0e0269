"""What a node costs when idle, how soon it starts, and how it stands a busy machine."""

import argparse
import os
import re
import statistics
import time

import psutil

from benchmarks.contenders import Tickwell, iso
from benchmarks.retention import lateness, summary
from benchmarks.rig import Rig, free_port, memory_mb, sleep_until, wait_for
from tests.rig.processes import family_of

IDLE_SECONDS, SATURATED_SECONDS = 30, 300


def idle(rig: Rig, tickwell: Tickwell) -> None:
    """The leader, with 100 nightly jobs, and a follower."""
    nightly = {"shell": {"command": "true"}, "triggers": [{"at": "2099-01-01T00:00:00Z"}]}
    tickwell.apply([{"name": f"job-{n}"} | nightly for n in range(100)])
    rig.sql("alter system set log_statement = 'all'; alter system set log_line_prefix = '%a '")
    rig.sql("select pg_reload_conf()")
    nodes = {}
    for name in ("leader", "follower"):
        tickwell.env["DATABASE_URL"] = f"{rig.database_url}?application_name={name}"
        nodes[name] = tickwell.start_node(name)
        time.sleep(3)

    def used(name: str) -> tuple[float, int]:
        cpu = sum(sum(process.cpu_times()[:2]) for process in family_of(nodes[name].pid))
        trips = re.findall(
            rf"^{name} LOG: +statement", (rig.data / "log").read_text(), re.MULTILINE
        )
        return cpu, len(trips)

    before = {name: used(name) for name in nodes}
    time.sleep(IDLE_SECONDS)
    for name, node in nodes.items():
        cpu, trips = ((b - a) / IDLE_SECONDS for a, b in zip(before[name], used(name), strict=True))
        print(f"{name}: {cpu:.2%} of a core, {trips:.1f} trips/s, {memory_mb(node):.0f} MB")


def start(rig: Rig, tickwell: Tickwell) -> None:
    """From `up` on its existing private database to the first call."""
    env = {name: value for name, value in os.environ.items() if name != "DATABASE_URL"}
    tickwell.env = env | {"TICKWELL_HOME": str(rig.folder / "private")}
    waits = []
    for turn in range(4):
        began, calls = time.time(), len(rig.hits())
        up = rig.spawn(tickwell.program, "up", "--port", str(free_port()), env=tickwell.env)
        if not turn:
            log = rig.folder / f"process-{len(rig.processes) - 1}.log"
            wait_for(lambda log=log: "took the lead" in log.read_text(), 60, "it is up")
            tickwell.load([f"{rig.sink}/job"], 1, int(time.time()))
        hit = wait_for(lambda calls=calls: rig.hits()[calls:], 30, "it fires")[0]
        waits.append(hit.at - began)
        up.terminate()
        up.wait()
    print(f"up fires after {statistics.median(waits[1:]):.2f} s")


def saturated(rig: Rig, tickwell: Tickwell) -> None:
    """Each node's own jobs keep every core busy, beside 50 calls a second."""
    first = int(time.time()) + 5
    spin = {"shell": {"command": "while :; do :; done"}, "timeout": f"{SATURATED_SECONDS}s"}
    spinners = [{"name": f"spin-{n}", "triggers": [{"at": iso(first)}]} | spin for n in range(16)]
    tickwell.apply(spinners)
    tickwell.load([f"{rig.sink}/{n}" for n in range(50)], 1, first)
    for name in "ab":
        tickwell.start_node(name)
    sleep_until(first + 1)
    psutil.cpu_percent()
    sleep_until(first + SATURATED_SECONDS)
    busy, events = psutil.cpu_percent(), rig.sql("SELECT kind FROM cluster_event").split()
    late = lateness(rig.hits(), first, first + SATURATED_SECONDS - 5)
    print(f"{busy:.0f}% busy: {events.count('died')} deaths; {summary(late)}")
    if "died" in events or "restarted" in events:
        raise SystemExit(f"a node was taken for dead or stalled: {events}")


def main() -> None:
    kinds = {kind.__name__: kind for kind in (idle, start, saturated)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=kinds)
    kind = kinds[parser.parse_args().kind]
    with Rig() as rig:
        kind(rig, Tickwell(rig))


if __name__ == "__main__":
    main()
