"""django-q2's sentinel, and all that is changed about it. The version is pinned for this file.

- Its workers share a queue and timers, whose locks a killed worker takes with it. Here each has
  a socket of its own, and nothing is shared.
- Its pusher prefetches work and dies on errors, and its monitor keeps a second history. Neither
  is started: the dispatcher claims and records, and sees a worker's death at once.
- It stops by waiting for ever and leaves orphans. Here the node's supervisor decides when, and
  whichever of the two outlives the other kills every process of a job.
"""

import gc
import math
import multiprocessing
import os
import signal
import socket
import sys
from collections.abc import Callable
from typing import Any
from uuid import uuid4

import uvloop
from django.conf import settings
from django_q.cluster import Sentinel
from django_q.signals import post_spawn
from django_q.worker import worker

from cluster.models import Node
from cluster.node import process_tree
from cluster.node.children import Child, Forked, Supervisor, stop_signals
from cluster.node.health import Loop
from cluster.node.open_files import PER_RUN
from cluster.node.shared_state import Part, SharedState
from cluster.runner.dispatcher import Dispatcher
from cluster.runner.postgres.agenda import capacity_of
from cluster.runner.postgres.store import PostgresStore
from cluster.runner.python_workers.apps import Apps
from cluster.runner.python_workers.pool import NodeWorkers
from cluster.runner.python_workers.spawning import spawn_as_asked
from cluster.runner.python_workers.task_channel import TaskChannel
from cluster.runner.spool import Spool
from jobs.actions import connected_call, curl  # noqa: F401 (loaded before any call is due)
from jobs.actions.base import Lane

LOOPS = (Loop.CLAIM, Loop.RECORD)
RESPAWN_SECONDS = 0.01


class TaskQueues:
    """What a django-q2 worker takes for its queue of tasks and its queue of results."""

    def __init__(self, get: Callable[[], object], put: Callable[[dict[str, Any]], None]) -> None:
        self.get, self.put = get, put


class NodeSentinel(Sentinel):  # type: ignore[misc]
    def __init__(self, node: Node, shared: SharedState) -> None:
        self.node, self.shared = node, shared
        # Each new worker sends its private socket to the dispatcher through this pair.
        self.worker_socket, workers_end = socket.socketpair(type=socket.SOCK_DGRAM)
        # Through this one, the dispatcher asks for an app's worker.
        self.asking, self.asked = socket.socketpair(type=socket.SOCK_DGRAM)
        # The base class resets the stop signals, which wait here until the supervisor has them.
        blocked = stop_signals()
        signal.pthread_sigmask(signal.SIG_BLOCK, blocked)
        super().__init__(None, None, uuid4(), TaskChannel(worker_socket=workers_end), start=False)
        post_spawn.connect(self._on_spawn)
        # Orphans may be a running job's daemons, which end with the job.
        self.supervisor = Supervisor([], kills_orphans=False)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, blocked)

    def guard(self) -> bool:
        """Replace workers until the dispatcher or the node ends; whether the work was finished."""
        task = {"name": "dispatcher", "func": self._dispatch, "args": (), "kwargs": {}}
        dispatcher = self._spawn(Part.DISPATCHER, TaskQueues(lambda: task, _exit_with))
        queues = TaskQueues(self.broker.dequeue, self.broker.report)
        self.supervisor.children = [
            Child(Part.DISPATCHER, lambda: dispatcher, dispatcher, is_wanted=lambda: False),
            *(
                Child(
                    "A worker",
                    lambda: self._spawn("worker", queues),
                    on_failure=lambda *_: None,  # Its run says what happened, if it had one.
                    first_delay=RESPAWN_SECONDS,
                    longest_delay=RESPAWN_SECONDS,
                )
                for _ in range(self.node.capacity[Lane.WORKER])
            ),
        ]
        while os.getppid() == self.node.pid and dispatcher.poll() is None:
            self.shared.pulse(Part.SENTINEL)
            self.supervisor.tend()
            if dispatcher.poll() is None and self.supervisor.wait(or_for=self.asked):
                self._add_an_apps_worker()
        return dispatcher.poll() == 0

    def _add_an_apps_worker(self) -> None:
        kept = [child for child in self.supervisor.children if child.process or child.is_wanted()]
        self.supervisor.children = [*kept, *filter(None, [spawn_as_asked(self.asked)])]

    def _spawn(self, role: str, queues: TaskQueues) -> Forked:
        self.role = role
        timer = multiprocessing.Value("f", -1)  # The worker insists on one; nothing else reads it.
        self.spawn_process(worker, queues, queues, timer, None)
        return Forked(self.pool.pop())

    def _on_spawn(self, **_: object) -> None:
        """In the new process."""
        process_tree.rename(self.role)
        process_tree.die_with_parent(signal.SIGKILL, self.pid)

    def _dispatch(self) -> None:
        async def dispatch() -> None:
            curl.Client.most_connections = math.ceil(
                self.node.capacity[Lane.CALL] * PER_RUN[Lane.CALL]
            )
            node, shared = self.node, self.shared
            store, workers = PostgresStore(node), NodeWorkers(self.worker_socket)
            apps = Apps(node, capacity_of(node), store, workers, self.asking, shared.wake_pipe.send)
            await Dispatcher(shared, apps.capacity, store, Spool(), apps, apps).run()

        gc.set_threshold(200_000)  # A burst leaves few cycles, so collecting would only delay it.
        uvloop.new_event_loop().run_until_complete(dispatch())


def _exit_with(task: dict[str, Any]) -> None:
    """Without waiting for threads, one of which may be waiting for a silent database."""
    if not task["success"]:
        sys.stderr.write(task["result"])
    os._exit(0 if task["success"] else 1)


def main(node: Node, shared: SharedState) -> None:
    """The sentinel process. It exits with 0 only if the dispatcher finished its work."""
    os.setsid()  # So it survives a kill of the node's process group, and can clear up.
    process_tree.adopt_orphans()
    os.environ.pop("TZ", None)  # Django's, where jobs expect the machine's.
    os.environ.update({"TZ": settings.INHERITED_TZ} if settings.INHERITED_TZ else {})
    try:
        has_finished = NodeSentinel(node, shared).guard()
    finally:
        process_tree.kill_descendants()
    os._exit(0 if has_finished else 1)
