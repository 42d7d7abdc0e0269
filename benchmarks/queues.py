"""Tickwell as a Django project's task queue, beside Procrastinate, django-tasks-db and django-q2.

    python -m benchmarks.queues [--tasks 5000] [--requests 200] [--only NAME…]

Each contender has a durable PostgreSQL to itself, and two processes that run tasks. The first run
installs them in .venv/projects/peers. It fails if Tickwell misses a target.
"""

import argparse
import json
import os
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.contenders import Tickwell
from benchmarks.rig import HERE, Rig, run, wait_for
from benchmarks.tasks import Web

PEERS = Path(sys.prefix) / "projects/peers"
PYTHON = PEERS / "bin/python"
PACKAGES = (
    *("Django==5.2.20", "psycopg[binary,pool]==3.3.11", "urllib3==2.8.1", "django-tasks==0.12.0"),
    *("django-tasks-db==0.13.0", "procrastinate==3.10.0", "django-q2==1.11.1"),
)
# The commands of each peer's workers. django-q2's one cluster has two workers, in its settings.
WORKERS = {
    "procrastinate": 2 * ["procrastinate worker --concurrency 8"],
    "django-tasks-db": 2 * ["db_worker --interval 0.01 --no-startup-delay --no-reload -v 0"],
    "django-q2": ["qcluster"],
}
BURST_RATIO, P99_MS, ENQUEUE_RATIO = 8, 30, 1.5
WARM_UP, GAP = 200, 0.047  # The gap lets all go idle, and is no multiple of a polling interval.


class Figures(NamedTuple):
    burst_s: float
    p50_ms: float
    p99_ms: float
    enqueue_ms: float
    with_commit_ms: float


class Project:
    def __init__(self, rig: Rig, contender: str):
        self.rig, self.contender, self.enqueued = rig, contender, 0
        self.log = rig.folder / "starts"
        self.log.touch()
        self.env = {
            "CONTENDER": contender,
            "DATABASE_PORT": str(rig.db_port),
            "DJANGO_SETTINGS_MODULE": "shop.settings",
            "PYTHONPATH": str(HERE.parent / "client"),
            "STARTS": str(self.log),
        }
        rig.sql("CREATE DATABASE shop")
        self.python("-m", "django", "migrate")

    def python(self, *arguments: object) -> str:
        return run(PYTHON, *map(str, arguments), cwd=HERE, env=os.environ | self.env)

    def enqueue(self, count: int, in_each: int, gap: float = 0) -> list[list[float]]:
        first, self.enqueued = self.enqueued, self.enqueued + count
        return json.loads(self.python("-m", "shop.requests", first, count, in_each, gap))

    def sql(self, text: str) -> str:
        return self.rig.sql(f"\\c shop\n{text}").strip()

    def starts(self, last: int) -> list[float]:
        """When each of the last tasks started, once all have, and each only once."""
        wait_for(lambda: self.log.read_text().count("\n") >= self.enqueued, 200, "all have run")
        lines = sorted((int(n), float(at)) for n, at in map(str.split, self.log.open()))
        if [number for number, _ in lines] != list(range(self.enqueued)):
            sys.exit(f"{self.contender} lost or doubled a task")
        return [at for _, at in lines[-last:]]


def queue_for_peer(project: Project, count: int) -> None:
    project.enqueue(count, count)
    project.sql("VACUUM ANALYZE")
    for command in WORKERS[project.contender]:
        arguments = ("-m", "django", *command.split())
        project.rig.spawn(PYTHON, *arguments, cwd=HERE, env=os.environ | project.env)


def queue_for_tickwell(project: Project, count: int) -> None:
    """A peer's workers have started before its first task does, so these are warmed up too."""
    web = Web(tickwell := Tickwell(project.rig))
    app = {"name": "shop", "group": "shop", "workers": 2, "interpreter": str(PYTHON)}
    app |= {"cwd": str(HERE), "django_settings": "shop.settings", "env": dict(project.env)}
    del app["env"]["DJANGO_SETTINGS_MODULE"]
    (file := project.rig.folder / "app.json").write_text(json.dumps({"apps": [app]}))
    tickwell.call("apply", file)
    tickwell.start_node("a")
    project.env |= {"TICKWELL_URL": web.url, "TICKWELL_TOKEN": web.token}
    project.enqueue(WARM_UP, WARM_UP)
    project.starts(WARM_UP)
    web.call("groups/shop/pause", b"{}")
    project.enqueue(count, count)
    wait_for(lambda: not project.sql("SELECT 1 FROM tickwell_outboxtask"), 90, "all are sent")
    project.rig.sql("VACUUM ANALYZE")
    web.call("groups/shop/resume", b"{}")


def measure(contender: str, tasks: int, requests: int) -> Figures:
    with Rig() as rig:
        project = Project(rig, contender)
        (queue_for_tickwell if contender == "tickwell" else queue_for_peer)(project, tasks)
        burst = project.starts(tasks)
        project.enqueue(20, 1, GAP)  # Meanwhile, the burst's last results are recorded.
        times = project.enqueue(requests, 1, GAP)
        starts = project.starts(requests)
    # From just before the commit, so that a task which starts before its reply is not below zero.
    waits = [1000 * (at - enqueued) for at, (_, enqueued, _) in zip(starts, times, strict=True)]
    return Figures(
        max(burst) - min(burst),
        statistics.median(waits),
        statistics.quantiles(waits, n=100, method="inclusive")[-1],
        1000 * statistics.median(enqueued - began for began, enqueued, _ in times),
        1000 * statistics.median(committed - began for began, _, committed in times),
    )


def meets_targets(figures: dict[str, Figures]) -> bool:
    ours, one_insert = figures["tickwell"], figures["django-tasks-db"]
    burst = min(figures[peer].burst_s for peer in WORKERS) / ours.burst_s
    enqueue = ours.enqueue_ms / one_insert.enqueue_ms
    print(f"the burst is {burst:.1f}x the quickest peer's; the target is {BURST_RATIO}x")
    print(f"p99 from commit to start is {ours.p99_ms:.1f} ms; the target is under {P99_MS}")
    print(f"enqueue takes {enqueue:.2f}x django-tasks-db's; the target is {ENQUEUE_RATIO}x")
    return burst >= BURST_RATIO and ours.p99_ms < P99_MS and enqueue <= ENQUEUE_RATIO


def main() -> None:
    everyone = ["tickwell", *WORKERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=5000)
    parser.add_argument("--requests", type=int, default=200)
    parser.add_argument("--only", nargs="+", choices=everyone, default=everyone)
    options = parser.parse_args()
    if not PYTHON.exists():
        run(sys.executable, "-m", "venv", PEERS)
    run(PYTHON, "-m", "pip", "install", *PACKAGES)
    print(f"{'':16}", *(f"{name:>15}" for name in Figures._fields))
    figures = {}
    for contender in options.only:
        figures[contender] = measure(contender, options.tasks, options.requests)
        print(f"{contender:16}", *(f"{value:15.2f}" for value in figures[contender]), flush=True)
    sys.exit(len(figures) == len(everyone) and not meets_targets(figures))


if __name__ == "__main__":
    main()
