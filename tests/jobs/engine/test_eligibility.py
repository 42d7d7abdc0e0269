"""The claim, the leader's reasons and the pages' explanations agree on which runs can start."""

import random
from datetime import timedelta

import pytest
from django.db import transaction

from cluster.duties.overdue import _explain_stranded, _kinds_of
from cluster.duties.snapshot import take_snapshot
from jobs.engine.overdue import due_by
from jobs.engine.slots import NewRun, insert, slot_of
from jobs.engine.sql import database_now
from jobs.models import Pool, Run
from jobs.queries.waiting import explain
from tests.rig.engine import node, take
from tests.rig.jobs import save_all, spec

MINUTE = timedelta(minutes=1)
READY = ("starting", "no node has taken it")


def random_runs(chance, jobs, now):
    def some(*words):
        return chance.sample(words, chance.choice([0, 0, 1, 2]))

    instants = [now + chance.randrange(-30, 3) * MINUTE for _ in range(120)]
    insert([
        NewRun(chance.choice(jobs).pk, slot_of(n), chance.choice(["clock", "retry"]), instant)
        for n, instant in enumerate(instants)
    ])  # fmt: skip
    busy = set()
    for run in Run.objects.order_by("pk"):
        run.nodes, run.labels = some("a", "b", "gone"), some("gpu", "eu", "none")
        run.pinned_to = chance.choice(["", "", "", "a", "gone"])
        run.pool, run.held = chance.choice(["", "", "pool"]), chance.random() < 0.1
        run.misfire_at = chance.choice([None, None, now + MINUTE, now - MINUTE])
        if chance.random() < 0.15 and run.job_id not in busy:
            busy.add(run.job_id)
            run.state, run.owner, run.started_at = "running", 0, now
        run.save()


@pytest.mark.parametrize("seed", range(6))
def test_a_run_is_said_to_be_ready_exactly_when_a_node_can_claim_it(db, seed):
    chance, now = random.Random(seed), database_now()
    jobs = save_all(spec(f"j{n}", overlap=("queue", "allow")[n % 2]) for n in range(40))
    workers = [node("a", labels=["gpu"]), node("b", labels=["gpu", "eu"])]
    pool = Pool.objects.create(name="pool", size=1)
    random_runs(chance, jobs, now - MINUTE / 2)
    in_use = Run.objects.filter(state="running", pool="pool").count()
    pool.size = chance.choice([in_use, 100])
    pool.save()

    _explain_stranded(due_by(now), _kinds_of(due_by(now)), take_snapshot())
    claimable = set()
    for worker in workers:
        with transaction.atomic():
            claimable |= {run.pk for name in ("", "pool") for run in take(worker, pool=name)}
            transaction.set_rollback(True)
    reasons = explain(list(Run.objects.filter(state="waiting")), now)

    assert {run.pk for run, why in reasons if why in READY} == claimable
    assert 0 < len(claimable) < len(reasons)
