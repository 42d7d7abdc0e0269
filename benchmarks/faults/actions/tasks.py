"""A service that schedules tasks, and then repeats, replaces, moves or cancels some of them."""

import time
from typing import NamedTuple
from uuid import uuid4

from benchmarks.contenders import iso
from benchmarks.faults.actions.actor import Actor
from benchmarks.faults.api import Reply
from benchmarks.faults.cluster import Cluster
from benchmarks.faults.jobs import CONNECTION, GROUPS, PACED_POOL, POOLS, WORK, group_of

PATH = "/slow/300/task/"
ROUTES = [
    {"pool": POOLS[0]},
    {"pool": PACED_POOL},
    {"http": {"connection": CONNECTION, "url": PATH}},
]


class Move(NamedTuple):
    at: str
    run_key: str  # As it was given when the task was scheduled.
    is_confirmed: bool = False


def _own_work(cluster: Cluster) -> dict:
    return {"http": WORK["http"](cluster.target_port, PATH), "recover": True}


def log_hidden_jobs(cluster: Cluster) -> None:
    """The history lists a task with an action of its own under this job of its group."""
    definition = _own_work(cluster) | {"overlap": "allow", "triggers": []}
    with cluster.log.changing({("job", f"{group}/(tasks)"): definition for group in GROUPS}):
        pass


def _post(actor: Actor, task: dict) -> Reply:
    """It is refused if it names a job that has been deleted."""
    with actor.log.during(("task", task["key"]), task):
        return actor.api.surely("POST", "tasks", task, refusals=[409, 422] * ("job" in task))


def _soon(actor: Actor) -> str:
    return iso(round(time.time() + actor.chance.uniform(-1, 4), 3))


def schedule_task(actor: Actor) -> None:
    def cancel() -> None:
        with actor.log.during(("cancel task", task["key"])) as request:
            request.value = actor.api.surely("DELETE", path, refusals=[409]).ok

    def move() -> None:
        asked = Move(_soon(actor), scheduled.body["run_key"])
        with actor.log.during(("move task", task["key"]), asked) as request:
            reply = actor.api.surely("PATCH", path, {"at": asked.at}, refusals=[409])
            request.value = asked._replace(is_confirmed=reply.ok)

    cluster, chance = actor.cluster, actor.chance
    job = chance.choice(list(cluster.jobs))
    route = chance.choice([{}, *ROUTES * cluster.is_new])
    work = chance.choice([{"job": job}, _own_work(cluster) | route])
    task = {"key": str(uuid4()), "group": group_of(job), "at": _soon(actor)} | work
    path = f"tasks/{task['key']}?group={task['group']}"
    sequels = {
        "repeat task": lambda: _post(actor, task),
        "replace task": lambda: _post(actor, task | {"at": _soon(actor)}),
        "cancel task": cancel,
    } | ({"move task": move} if cluster.is_new else {})
    if (scheduled := _post(actor, task)).ok and (name := chance.choice([None, *sequels])):
        actor.later(chance.uniform(0, 2 if name == "move task" else 4), name, sequels[name])


ACTIONS = {schedule_task: 1}
