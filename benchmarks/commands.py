"""How long commands take, from the start of the process to its exit: locally, and over HTTP."""

import argparse
import json
import os
import statistics
import sys
import time

from benchmarks.contenders import Tickwell
from benchmarks.rig import DIRECT, Rig, free_port, run, wait_for

Env = dict[str, str]

TIMES = 5
TARGETS = {"local": 0.4, "remote": 0.25, "offline": 0.25}
OFFLINE = ("--help", "runs --help", "next @daily")
QUICK = ("jobs", "runs", "nodes --json", "run job-1", "pause job-1", "secret list")


def seconds(tickwell: Tickwell, env: Env, *arguments: object) -> float:
    began = time.perf_counter()
    run(tickwell.program, *arguments, env=env)
    return time.perf_counter() - began


def with_web_server(rig: Rig, tickwell: Tickwell) -> Env:
    """An environment with only the server's URL and a token."""
    port = free_port()
    rig.spawn(tickwell.program, "web", "--port", str(port), env=tickwell.env)
    wait_for(lambda: DIRECT.open(f"http://127.0.0.1:{port}/readyz"), 30, "the server answers")
    return tickwell.env | {
        "DATABASE_URL": "",
        "TICKWELL_SECRET_KEY": "",
        "TICKWELL_URL": f"http://127.0.0.1:{port}",
        "TICKWELL_TOKEN": tickwell.call("token", "benchmark", "--role", "admin"),
    }


def quick(rig: Rig, tickwell: Tickwell, remote: Env) -> None:
    """Prints medians, and fails if one misses its target."""
    tickwell.load([f"{rig.sink}/{n}" for n in range(20)], 60, int(time.time()))
    ways = [
        ("offline", remote, OFFLINE),
        ("remote", remote, QUICK),
        ("local", tickwell.env, QUICK),
    ]
    missed = []
    for way, env, commands in ways:
        for command in commands:
            took = statistics.median(seconds(tickwell, env, *command.split()) for _ in range(TIMES))
            print(f"{way:8} {command:13} {took:.3f} s")
            missed += [f"{way} {command}"] * (took > TARGETS[way])
    if missed:
        sys.exit(f"over the target: {', '.join(missed)}")


def apply(rig: Rig, tickwell: Tickwell, remote: Env, count: int) -> None:
    path = rig.folder / "many.json"
    for way, env in (("local", tickwell.env), ("remote", remote)):
        jobs = [
            {
                "name": f"job-{n}",
                "group": f"{way}-{count}",
                "http": {"url": f"{rig.sink}/{n}"},
                "triggers": [{"cron": f"{n % 60} {n % 23} * * *", "timezone": "Europe/Berlin"}],
            }
            for n in range(count)
        ]
        path.write_text(json.dumps({"jobs": jobs}))
        new, unchanged = (seconds(tickwell, env, "apply", path) for _ in range(2))
        print(f"{way} apply {count:,}: {new:.1f} s, unchanged {unchanged:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("quick", "apply"))
    parser.add_argument("--jobs", type=int, default=5000, help="How many to apply")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each start would compile the source.
    with Rig() as rig:
        tickwell = Tickwell(rig)
        remote = with_web_server(rig, tickwell)
        if options.kind == "quick":
            quick(rig, tickwell, remote)
        else:
            apply(rig, tickwell, remote, options.jobs)


if __name__ == "__main__":
    main()
