"""What an operator does with workflows and their steps, and what an editor does to their jobs."""

from typing import NamedTuple

from benchmarks.faults.actions.actor import Actor
from benchmarks.faults.actions.edits import delete_for_a_while, replace_work
from benchmarks.faults.actions.pauses import pause_for
from benchmarks.faults.actions.runs import GONE, cancel
from benchmarks.faults.evidence import Run
from benchmarks.faults.jobs import JOBS, group_of

WORKFLOWS = [job for job, kind in JOBS.items() if kind.is_workflow]
NO_SUCH_STEP = 422  # An edit has removed it.


class RetryFrom(NamedTuple):
    step: str | None
    run: int | None = None  # The new attempt, once it is known to start from that step.


def _a_workflow(actor: Actor, *states: str) -> Run | None:
    """A recent one, of the first job that has any."""
    state = actor.chance.choice(states)
    for job in actor.chance.sample(WORKFLOWS, 4):
        page = actor.api.surely("GET", f"runs?limit=3&job={job}&state={state}").body
        if rows := [row for row in page["items"] if not row["task"]]:
            return Run.of(actor.chance.choice(rows))
    return None


def _a_child(actor: Actor, run: Run | None, *states: str) -> Run | None:
    rows = actor.api.items("runs", f"parent={run.id}") if run else ()
    rows = [row for row in rows if not states or row["state"] in states]
    return Run.of(actor.chance.choice(rows)) if rows else None


def cancel_workflow(actor: Actor) -> bool:
    """Now and then twice, which also stops the steps that tidy up."""
    if run := _a_workflow(actor, "running"):
        for _ in range(actor.chance.choice([1, 1, 2])):
            cancel(actor, run)
    return bool(run)


def cancel_step(actor: Actor) -> bool:
    if child := _a_child(actor, _a_workflow(actor, "running"), "running", "waiting"):
        cancel(actor, child)
    return bool(child)


def _retry(actor: Actor, run: Run, body: dict | None = None) -> int | None:
    with actor.log.during(("retry", run.job), run.scheduled_for):
        reply = actor.api.once("POST", f"runs/{run.id}/retry", body, refusals=(*GONE, NO_SUCH_STEP))
    return reply.body["id"] if reply.ok else None


def retry_workflow(actor: Actor) -> bool:
    if run := _a_workflow(actor, "failures", "failures", "cancelled"):
        _retry(actor, run)
    return bool(run)


def retry_from_a_step(actor: Actor) -> bool:
    """By the step's name, or by one of its runs."""
    run = _a_workflow(actor, "failures", "cancelled", "succeeded")
    if child := _a_child(actor, run):
        with actor.log.during(("retry from", run.job), RetryFrom(child.step)) as request:
            if child.step and actor.chance.random() < 0.7:
                request.value = RetryFrom(child.step, _retry(actor, run, {"from": child.step}))
            else:
                _retry(actor, child)
    return bool(child)


def _a_job(actor: Actor, with_free_settings: bool = False) -> str | None:
    jobs = [
        job
        for job in WORKFLOWS
        if group_of(job) == actor.subject
        and actor.log.latest(("job", job))
        and not (with_free_settings and JOBS[job].keeps_settings)
    ]
    return actor.chance.choice(jobs) if jobs else None


def edit_steps(actor: Actor) -> bool:
    if job := _a_job(actor):
        replace_work(actor, job)
    return bool(job)


def pause_workflow(actor: Actor) -> bool:
    if job := _a_job(actor):
        pause_for(actor, f"jobs/{job}", 4)
    return bool(job)


def delete_workflow(actor: Actor) -> bool:
    if job := _a_job(actor, with_free_settings=True):
        delete_for_a_while(actor, job)
    return bool(job)


ACTIONS = {cancel_workflow: 2, cancel_step: 2, retry_workflow: 3, retry_from_a_step: 3}
JOB_ACTIONS = {edit_steps: 4, pause_workflow: 1, delete_workflow: 1}
