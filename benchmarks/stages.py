"""What each stage of a run costs, in time that its process waits and in the database's CPU time.

    python -m benchmarks.large stages --jobs 1 --runs 1

It fails if a stage that only the leader carries can't keep up with `RATE` runs a second.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import psutil
from django.db import connection
from django.db.models import F

from cluster.duties import planner, pruner
from cluster.duties.duty import AFTER_A_SECOND, BEFORE_A_SECOND, REST_FACTOR
from cluster.models import Node
from cluster.monitoring.tallies import tally
from cluster.runner.postgres import claims, results
from cluster.runner.recorder import BATCH
from cluster.runner.starter import SLICE
from cluster.runner.store import ClaimQueue, Demand
from cluster.runner.workload import LARGEST_CLAIM
from jobs.engine.results import Result
from jobs.engine.sql import database_now
from jobs.models import Job, Run, State, Trigger
from jobs.operations.access import Actor
from jobs.operations.saving import save_jobs
from jobs.specs.job import JobSpec

JOBS, RATE = 20_000, 15_000
PRUNING_SHARE = (1 - BEFORE_A_SECOND - AFTER_A_SECOND) / (1 + REST_FACTOR)


@contextmanager
def timed(stage: str, costs: dict[str, float]) -> Iterator[None]:
    server = psutil.Process(connection.connection.info.backend_pid)
    began, cpu = time.monotonic(), sum(server.cpu_times()[:2])
    yield
    costs[stage] = (time.monotonic() - began) / JOBS
    in_the_database = (sum(server.cpu_times()[:2]) - cpu) / JOBS
    print(f"{stage:8}{costs[stage] * 1e6:5.0f} µs, {in_the_database * 1e6:.0f} in the database")


def measure() -> bool:
    """Each trigger has one slot to plan, which is the dearest way to plan that many."""
    now, costs = database_now(), dict[str, float]()
    trigger = {"every": "1h", "starts_at": now, "misfire_threshold": "30m"}
    job = {"group": "stages", "http": {"url": "http://127.0.0.1:1/"}, "triggers": [trigger]}
    Trigger.objects.update(next_at=None)
    save_jobs(Actor.at_command_line(), [JobSpec.parse(job | {"name": n}) for n in range(JOBS)])
    ours = Run.objects.filter(job__in=Job.objects.filter(group="stages"))
    Run.objects.filter(finished_at=None).delete()
    Trigger.objects.filter(job__group="stages").update(next_at=now)
    node = Node.objects.create(name="stages", pid=1, expires_at=now + timedelta(hours=1))
    with timed("plan", costs):
        while planner.plan_batch():
            pass
    with timed("claim", costs):
        runs, demand = [], Demand(LARGEST_CLAIM, out_of_turn=True)
        while more := claims.claim_with_secrets(node, ClaimQueue("call", ""), demand).runs:
            runs += more
    with timed("mark", costs):
        for start in range(0, JOBS, SLICE):
            claims.mark_started(node, runs[start : start + SLICE])
    ended = [Result(run.id, node.pk, State.SUCCEEDED, now, "", now, "GET", 200, "") for run in runs]
    with timed("record", costs):
        for start in range(0, JOBS, BATCH):
            results.record(ended[start : start + BATCH])
    with timed("tally", costs):
        for _ in range(3):  # It stays a pass behind.
            tally()
    if ours.filter(state=State.SUCCEEDED).count() != JOBS:
        raise SystemExit("not every run went through each stage")
    ours.update(**{at: F(at) - timedelta(days=99) for at in ("scheduled_for", "finished_at")})
    Job.objects.filter(group="stages").update(deleted_at=now)  # Or each would keep its latest.
    with timed("prune", costs):
        if sum(pruner.Sweeper().sweep()) < JOBS:
            raise SystemExit("not every run was pruned")
    rates = {"tally": 1 / costs["tally"], "prune": PRUNING_SHARE / costs["prune"]}
    print("the leader keeps up with:", *(f"{name} {rate:,.0f}/s" for name, rate in rates.items()))
    return min(rates.values()) >= RATE
