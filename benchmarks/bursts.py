"""Bursts of varied calls, Python functions and commands on two nodes, each beside a baseline."""

import argparse
import os
import random
import statistics
import sys
import time
from collections.abc import Callable
from datetime import datetime

from benchmarks.contenders import Tickwell, iso
from benchmarks.rig import Rig, run, sleep_until, wait_for
from jobs.schedules.instants import zone_named, zone_names

TICKS = 4  # The first warms up.
Define = Callable[[Rig, int, range], dict]

SCHEDULES = """
INSERT INTO django_q_schedule (func, args, schedule_type, repeats, next_run)
SELECT 'benchmarks.calls.ping', '{port}, "/' || n || '"', 'D', -1, now()
FROM generate_series(1, {jobs}) n; VACUUM ANALYZE"""


def every(ticks: range) -> dict:
    return {"every": f"{ticks.step}s", "starts_at": iso(ticks[0]), "ends_at": iso(ticks[-1])}


def tickwell_burst(define: Define, jobs: int, period: int) -> float:
    """Seconds from the instant to the last call: the median of the warm ticks."""
    with Rig() as rig:
        tickwell = Tickwell(rig)
        first = int(time.time()) + 10 + jobs // 1000
        ticks = range(first, first + TICKS * period, period)
        tickwell.apply([{"name": f"job-{n}"} | define(rig, n, ticks) for n in range(jobs)])
        rig.sql("vacuum analyze")
        for name in "ab":
            tickwell.start_node(name)
        sleep_until(ticks.stop)
        arrivals = sorted(hit.at for hit in rig.hits())
    if len(arrivals) != jobs * TICKS:
        sys.exit(f"{len(arrivals)} calls, where {jobs * TICKS} were due")
    last = [arrivals[(n + 1) * jobs - 1] - tick for n, tick in enumerate(ticks)]
    print("  last call of each tick:", " ".join(f"{seconds:.2f}" for seconds in last))
    return statistics.median(last[1:])


def varied(jobs: int) -> dict[str, float]:
    """Each job has its own expression, zone, params and headers."""
    zones, chance = sorted(zone_names()), random.Random(1)

    def plain(rig: Rig, n: int, ticks: range) -> dict:
        return {"http": {"url": f"{rig.sink}/{n}"}, "triggers": [every(ticks)]}

    def own(rig: Rig, n: int, ticks: range) -> dict:
        zone = chance.choice(zones)
        local = [datetime.fromtimestamp(tick, zone_named(zone)) for tick in ticks]
        seconds = range(local[0].second % ticks.step, 60, ticks.step)
        fields = [
            seconds,
            {t.minute for t in local} | set(chance.sample(range(60), 3)),
            {t.hour for t in local} | set(chance.sample(range(24), 2)),
        ]
        cron = " ".join(",".join(map(str, sorted(field))) for field in fields) + " * * *"
        bounds = {"starts_at": iso(ticks[0]), "ends_at": iso(ticks[-1])}
        return {
            "http": {
                "url": rig.sink + "/${{ params.customer }}?day=${{ params.day }}",
                "headers": {"X-Tenant": f"tenant-{n}", "X-Region": "${{ params.region }}"},
            },
            "params": {"customer": f"c{n}", "region": zone},
            "triggers": [{"cron": cron, "timezone": zone, "params": {"day": n}, **bounds}],
        }

    return {"varied": tickwell_burst(own, jobs, 10), "plain": tickwell_burst(plain, jobs, 10)}


def port_of(rig: Rig) -> int:
    return int(rig.sink.rpartition(":")[2])


def python(jobs: int) -> dict[str, float]:
    """django-q2 is timed from its first call, and Tickwell from the instant."""

    def function(rig: Rig, n: int, ticks: range) -> dict:
        call = {"function": "benchmarks.calls.ping", "args": [port_of(rig), f"/{n}"]}
        return {"python": call, "triggers": [every(ticks)]}

    ours = tickwell_burst(function, jobs, 10)
    with Rig() as rig:
        settings = {"DJANGO_SETTINGS_MODULE": "benchmarks.django_q_settings"}
        env = os.environ | settings | {"DATABASE_PORT": str(rig.db_port)}
        run(sys.executable, "-m", "django", "migrate", env=env)
        rig.sql(SCHEDULES.format(port=port_of(rig), jobs=jobs))
        for _ in "ab":
            rig.spawn(sys.executable, "-m", "django", "qcluster", env=env)
        wait_for(lambda: time.sleep(3) or len(rig.hits()) >= jobs, 300, "django-q2 has run them")
        arrivals = sorted(hit.at for hit in rig.hits())
    return {"django-q2": arrivals[jobs - 1] - arrivals[0], "tickwell": ours}


def shell(jobs: int) -> dict[str, float]:
    def command(rig: Rig, n: int) -> str:
        return rf"printf 'GET /{n} HTTP/1.1\r\n\r\n' > /dev/tcp/127.0.0.1/{port_of(rig)}"

    def job(rig: Rig, n: int, ticks: range) -> dict:
        return {"shell": {"command": command(rig, n)}, "triggers": [every(ticks)]}

    ours, theirs = tickwell_burst(job, jobs, 12), []
    with Rig() as rig:
        commands = "\0".join(command(rig, n) for n in range(jobs))
        bare = {name: os.environ[name] for name in ("PATH", "HOME", "LANG") if name in os.environ}
        for _ in range(TICKS - 1):
            began = time.time()
            xargs = ("xargs", "-0", "-n1", "-P128", "bash", "-o", "pipefail", "-c")
            run(*xargs, input=commands, env=bare)
            theirs.append(time.time() - began)
    return {"tickwell": ours, "xargs": statistics.median(theirs)}


def main() -> None:
    kinds = {kind.__name__: kind for kind in (varied, python, shell)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("--jobs", type=int, default=5000)
    options = parser.parse_args()
    seconds = kinds[options.kind](options.jobs)
    one, other = seconds.values()
    figures = ", ".join(f"{name} {value:.3f} s" for name, value in seconds.items())
    print(f"{options.kind}: {figures}: {one / other:.2f}x")


if __name__ == "__main__":
    main()
