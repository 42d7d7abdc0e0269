"""A service that schedules tasks, and then repeats, moves or cancels some of them."""

import time
from uuid import uuid4

from benchmarks.contenders import iso
from benchmarks.faults.actions.actor import Actor
from benchmarks.faults.cluster import Cluster
from benchmarks.faults.jobs import GROUPS, JOBS, WORK, group_of


def _own_work(cluster: Cluster) -> dict:
    return {"http": WORK["http"](cluster.target_port, "/slow/300/task/"), "recover": True}


def log_hidden_jobs(cluster: Cluster) -> None:
    """The history lists a task with an action of its own under this job of its group."""
    definition = _own_work(cluster) | {"overlap": "allow", "triggers": []}
    with cluster.log.changing({("job", f"{group}/(tasks)"): definition for group in GROUPS}):
        pass


def _post(actor: Actor, task: dict) -> bool:
    """Whether it was taken. It is refused if it names a job that has been deleted."""
    with actor.log.during(("task", task["key"]), task):
        return actor.api.surely("POST", "tasks", task, refusals=[409, 422] * ("job" in task)).ok


def _soon(actor: Actor) -> str:
    return iso(round(time.time() + actor.chance.uniform(-1, 4), 3))


def schedule_task(actor: Actor) -> None:
    def cancel() -> None:
        with actor.log.during(("cancel task", task["key"])) as request:
            path = f"tasks/{task['key']}?group={task['group']}"
            request.value = actor.api.surely("DELETE", path, refusals=[409]).ok

    job = actor.chance.choice(list(JOBS))
    work = actor.chance.choice([{"job": job}, _own_work(actor.cluster)])
    task = {"key": str(uuid4()), "group": group_of(job), "at": _soon(actor)} | work
    sequels = {
        "repeat task": lambda: _post(actor, task),
        "move task": lambda: _post(actor, task | {"at": _soon(actor)}),
        "cancel task": cancel,
    }
    if _post(actor, task) and (name := actor.chance.choice([None, *sequels])):
        actor.later(actor.chance.uniform(0, 4), name, sequels[name])


ACTIONS = {schedule_task: 1}
