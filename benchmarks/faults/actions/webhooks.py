"""A sender of webhooks, which repeats itself, and a stranger who has not got the secret."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from uuid import uuid4

from benchmarks.faults.actions.actor import Actor
from benchmarks.faults.cluster import Cluster
from benchmarks.faults.jobs import JOBS

SECRET = uuid4().hex
REFUSALS = (401, 409)  # The job has been deleted, or its trigger is paused or has ended.


class Delivery(NamedTuple):
    key: str
    run: int | None = None  # The one that it was answered with.


def store_secret(cluster: Cluster) -> None:
    cluster.api.surely("PUT", "secrets/HOOK", {"value": SECRET})


def _a_job(actor: Actor) -> str:
    return actor.chance.choice([job for job, kind in JOBS.items() if "webhook" in kind.triggers])


def _send(actor: Actor, job: str, key: str) -> None:
    with actor.log.during(("deliver", job), Delivery(key)) as request:
        options = {"key": key, "token": SECRET, "refusals": REFUSALS}
        reply = actor.api.surely("POST", f"/hooks/{job}", {"event": {"id": key}}, **options)
        request.value = Delivery(key, reply.body["id"] if reply.ok else None)


def deliver(actor: Actor) -> None:
    job, key = _a_job(actor), str(uuid4())
    _send(actor, job, key)
    if actor.chance.random() < 0.5:
        actor.later(actor.chance.uniform(0, 5), "deliver again", lambda: _send(actor, job, key))


def deliver_twice_at_once(actor: Actor) -> None:
    job, key = _a_job(actor), str(uuid4())
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda _: _send(actor, job, key), range(2)))


def deliver_without_the_secret(actor: Actor) -> None:
    """It is not logged as a delivery, so a run of it would be one that nobody asked for."""
    body = {"event": {"id": str(uuid4())}}
    actor.api.surely("POST", f"/hooks/{_a_job(actor)}", body, token="wrong", refusals=[401])


ACTIONS = {deliver: 4, deliver_twice_at_once: 2, deliver_without_the_secret: 1}
