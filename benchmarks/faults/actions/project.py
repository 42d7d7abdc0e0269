"""What befalls the Django project: its process is killed, and its workers are replaced."""

import time

from benchmarks.faults.actions.actor import Actor
from benchmarks.faults.actions.machines import break_a_step_on
from benchmarks.faults.project import STORE

ENQUEUE, DELETE = b'INSERT INTO "tickwell_outboxtask"', b'DELETE FROM "tickwell_outboxtask"'
SEND = b'"literal"'  # A word in a task's body, which may come apart from the request's head.
SHIP = b"INSERT INTO shipments"
WAYS = ["cut", "lose_reply"]


def kill_project(actor: Actor) -> None:
    actor.cluster.project.kill()
    actor.cluster.project.start()


def kill_project_amid_a_step(actor: Actor) -> bool:
    """As it commits, sends a task or deletes its row: just before the effect, or just after."""
    project = actor.cluster.project
    link, step = actor.chance.choice(
        [
            (project.database_link, (ENQUEUE, b"COMMIT")),
            (project.web_link, (SEND,)),
            (project.database_link, (DELETE,)),
        ]
    )
    if came := break_a_step_on(actor, link, WAYS, [step]):
        kill_project(actor)
    return came


def break_a_send(actor: Actor) -> bool:
    return break_a_step_on(actor, actor.cluster.project.web_link, WAYS, [(SEND,)])


def break_a_tasks_commit(actor: Actor) -> bool:
    """The task fails, and may have committed."""
    with actor.log.during(("cut off", STORE)):
        return break_a_step_on(actor, actor.cluster.project.workers_link, WAYS, [(SHIP, b"COMMIT")])


def deploy_project(actor: Actor) -> None:
    time.sleep(1)  # Python's bytecode cache can't tell apart two edits in one second.
    actor.cluster.project.deploy()


def reload_project(actor: Actor) -> None:
    actor.api.surely("POST", f"apps/{STORE}/reload")


def edit_projects_app(actor: Actor) -> None:
    actor.cluster.project.save_app(workers=actor.chance.randint(2, 3))


PROCESS_ACTIONS = {kill_project: 1, kill_project_amid_a_step: 3, break_a_send: 1}
WORKER_ACTIONS = {
    break_a_tasks_commit: 3,
    deploy_project: 2,
    reload_project: 1,
    edit_projects_app: 1,
}
