"""Drives workflows through the real claim and recorder, with the test in place of the actions."""

import json

from cluster.duties import reaper
from cluster.models import Node
from cluster.runner.postgres.claims import claim_with_secrets, mark_started
from cluster.runner.postgres.results import record
from cluster.runner.store import ClaimQueue, Demand
from jobs.engine.results import Result
from jobs.engine.sql import database_now
from jobs.models import Run, State
from jobs.models.values import Values
from jobs.operations.running import rerun
from jobs.queries.workflows import step_rows, workflow_of
from tests.rig.jobs import ADMIN, save, start


def step(name, **settings):
    return {"name": name, **settings}


def begin(by, lane="process", pool=""):
    """The runs that the node starts now."""
    runs = claim_with_secrets(by, ClaimQueue(lane, pool), Demand(2000, out_of_turn=True)).runs
    return list(Run.objects.filter(pk__in=mark_started(by, runs)).order_by("pk"))


def open_due(by, pool=""):
    runs = begin(by, "workflow", pool)
    record(
        [Result(r.pk, r.owner, State.RUNNING, database_now(), opens_workflow=True) for r in runs]
    )
    return runs


def opened(by, *steps, name="flow", **settings):
    run = start(save(name, **settings, **({"steps": steps} if steps else {})))
    assert open_due(by, settings.get("pool", "")) == [run]
    return run


def retried(by, run, start=None):
    [again] = rerun(ADMIN, [run], start=start)
    assert open_due(by) == [again]
    return again


def end(run, state="succeeded", reason="", **outputs):
    packed = Values(outputs).packed() if outputs else None
    reason = reason or ("" if state == "succeeded" else "it broke")
    result = Result(run.pk, run.owner, State(state), database_now(), reason, outputs=packed)
    assert not record([result])


def die(by):
    Node.objects.filter(pk=by.pk).update(ended_at=database_now())
    reaper.reap_orphans()


def label(run):
    return run.step if run.item is None else f"{run.step}[{json.loads(run.item)}]"


def play(by, failing=(), outputs=None):
    """End every child as it starts. Gives those that started together, round by round."""
    rounds = []
    while runs := begin(by):
        rounds.append([*map(label, runs)])
        for run in runs:
            state = "failed" if label(run) in failing else "succeeded"
            end(run, state, **(outputs or {}).get(label(run), {}))
    return rounds


def states(run):
    return {row["name"]: row["state"] for row in step_rows(workflow_of(run))}


def reasons(run):
    return {row["name"]: row["reason"] for row in step_rows(workflow_of(run)) if row["reason"]}


def fate(run):
    return Run.objects.values_list("state", "reason").get(pk=run.pk)


def inputs(run):
    return Values.unpacked(Run.objects.get(pk=run.pk).inputs).values
