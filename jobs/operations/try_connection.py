"""Trying a connection out. A node does it, since its network and files are those that count."""

from jobs.engine.sql import database_now
from jobs.models import Connection, Role, Task
from jobs.operations.access import Actor
from jobs.operations.tasks import schedule_tasks
from jobs.specs.task import TaskSpec


def try_connection(actor: Actor, connection: Connection, path: str = "") -> Task:
    """A task that sends a GET, in the first group that may use it."""
    actor.require(Role.ADMIN)
    spec = {
        "name": f"Test of the connection {connection}"[:200],
        "group": next(iter(connection.definition.get("groups", ())), None),
        "at": database_now(),
        "http": {"connection": connection.name, "url": path},
        "timeout": "1m",
        "priority": 32_000,  # Not behind the pool's backlog.
    }
    return schedule_tasks(actor, [TaskSpec.parse(spec)])[0]
