"""What an operator does with the runs of any job, whoever is editing it at that moment."""

import re
import subprocess
import time
from typing import NamedTuple
from uuid import uuid4

from benchmarks.contenders import iso
from benchmarks.faults.actions.actor import Actor
from benchmarks.faults.evidence import Run

GONE = (404, 409)  # The job has been deleted, or the run has ended or has been tried again.
NO_RUN = re.compile(r"Cannot reach |there is no job |.* has been deleted")


class Backfill(NamedTuple):
    start: int
    end: int
    again: bool
    is_confirmed: bool = False


def _a_run(actor: Actor, *states: str) -> Run | None:
    """A recent one. Tasks are left to the service that made them."""
    page = actor.api.surely("GET", f"runs?limit=20&state={actor.chance.choice(states)}").body
    rows = [row for row in page["items"] if not row["task"]]
    return Run.of(actor.chance.choice(rows)) if rows else None


def run_now(actor: Actor) -> None:
    job = actor.chance.choice(list(actor.cluster.jobs))
    with actor.log.during(("run now", job)) as request:
        reply = actor.api.surely("POST", f"jobs/{job}/run", key=str(uuid4()), refusals=GONE)
        request.value = reply.body["id"] if reply.ok else None


def run_from_a_terminal(actor: Actor) -> None:
    """Whatever fails meanwhile, the remote command makes one run and prints it, or makes none."""
    job, tickwell = actor.chance.choice(list(actor.cluster.jobs)), actor.cluster.tickwell
    command, env = (tickwell.program, "run", job, "--remote"), tickwell.env | actor.api.variables
    with actor.log.during(("run now", job)) as request:
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        request.value = None if done.returncode else int(done.stdout)
    if done.returncode and not NO_RUN.match(done.stderr.splitlines()[-1]):
        actor.saw(f"`tickwell run {job}` said: {done.stderr}")


def cancel(actor: Actor, run: Run) -> None:
    with actor.log.during(("cancel", str(run.id))) as request:
        reply = actor.api.once("POST", f"runs/{run.id}/cancel", refusals=GONE)
        request.value = reply.body["state"] if reply.ok else None


def cancel_run(actor: Actor) -> bool:
    if run := _a_run(actor, "running", "waiting"):
        cancel(actor, run)
    return bool(run)


def retry_run(actor: Actor) -> bool:
    if run := _a_run(actor, "succeeded", "failures", "cancelled", "skipped"):
        with actor.log.during(("retry", run.job), run.scheduled_for):
            actor.api.once("POST", f"runs/{run.id}/retry", refusals=GONE)
    return bool(run)


def backfill(actor: Actor) -> None:
    """Of a quick job, so that no backlog builds up. It may reach to before the job was made."""
    jobs = [job for job, kind in actor.cluster.jobs.items() if kind.reply == "/quick"]
    job, end = actor.chance.choice(jobs), int(time.time()) - actor.chance.randint(0, 20)
    asked = Backfill(end - actor.chance.randint(1, 4), end, actor.chance.random() < 0.3)
    body = {"start": iso(asked.start), "end": iso(asked.end), "again": asked.again}
    with actor.log.during(("backfill", job), asked) as request:
        reply = actor.api.once("POST", f"jobs/{job}/backfill", body, refusals=GONE)
        request.value = asked._replace(is_confirmed=reply.ok)


ACTIONS = {run_now: 1, cancel_run: 1, retry_run: 1, backfill: 1}
TERMINAL_ACTIONS = {run_from_a_terminal: 1}
