"""django-q2's sentinel, and all that is changed about it. The version is pinned for this file.

- Its workers share a queue and timers, whose locks a killed worker takes with it. Here each has
  a broker of its own, and nothing is shared.
- Its pusher prefetches work and dies on errors, and its monitor keeps a second history. Neither
  is started: the dispatcher claims and records, and sees a worker's death at once.
- It stops by waiting for ever and leaves orphans. Here the parent decides when, and whichever of
  the two outlives the other kills every descendant.
"""

import multiprocessing
import multiprocessing.connection
import os
import resource
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.process import BaseProcess
from typing import Any
from uuid import uuid4

from django.conf import settings
from django_q.cluster import Sentinel
from django_q.signals import post_spawn
from django_q.worker import worker

from cluster.models import Node
from cluster.node import process_tree
from cluster.node.shared_state import SharedState
from cluster.runner.dispatcher import dispatch
from cluster.runner.python_workers.task_channel import NodeBroker
from jobs.actions.base import Lane

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
GUARD_SECONDS = 0.5
OPEN_FILES = 16_384  # The usual limit of 1024 is fewer than a node's calls.


class Feed:
    """A worker's task queue and result queue in one."""

    def __init__(self, get: Callable[[], object], put: Callable[[dict[str, Any]], None]) -> None:
        self.get, self.put = get, put


class NodeSentinel(Sentinel):  # type: ignore[misc]
    def __init__(self, node: Node, board: SharedState) -> None:
        self.node, self.board = node, board
        self.lobby, self.door = socket.socketpair(type=socket.SOCK_DGRAM)
        super().__init__(None, None, uuid4(), NodeBroker(door=self.door), start=False)
        self.pool_size = node.capacity[Lane.WORKER]
        # A handler that does nothing, because an ignored signal stays ignored in jobs' children.
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def start(self) -> None:
        self.dispatcher = self._spawn_dispatcher()
        for _ in range(self.pool_size):
            self.spawn_worker()
        self.guard()

    def spawn_worker(self) -> None:
        self._spawn(Feed(self.broker.dequeue, self.broker.report))

    def _spawn_dispatcher(self) -> BaseProcess:
        arguments = (self.node, self.board, self.lobby)
        task = {"name": "dispatcher", "func": dispatch, "args": arguments, "kwargs": {}}
        return self._spawn(Feed(lambda: task, _exit_with))

    def _spawn(self, feed: Feed) -> BaseProcess:
        timer = multiprocessing.Value("f", -1)  # The worker insists on one; nothing else reads it.
        process: BaseProcess = self.spawn_process(worker, feed, feed, timer, None)
        return process

    def guard(self) -> None:
        parent = multiprocessing.parent_process()
        assert parent
        while os.getppid() == parent.pid and self.dispatcher.is_alive():
            self.board.shared.sentinel_pulse += 1
            for dead in [process for process in self.pool if not process.is_alive()]:
                self.pool.remove(dead)
                self.spawn_worker()
            self._reap_orphans()
            ends = [process.sentinel for process in (parent, *self.pool)]
            if multiprocessing.connection.wait(ends, GUARD_SECONDS):
                time.sleep(0.01)  # A pipe closes just before its process can be collected.

    def _reap_orphans(self) -> None:
        """Peek first: a worker's exit is for `is_alive` to collect."""
        workers = {process.pid for process in self.pool}
        peek = os.WEXITED | os.WNOHANG | os.WNOWAIT
        with suppress(ChildProcessError):
            while sys.platform == "linux" and (exited := os.waitid(os.P_ALL, 0, peek)):
                if exited.si_pid in workers:
                    return
                os.waitpid(exited.si_pid, 0)


def _exit_with(task: dict[str, Any]) -> None:
    """Without waiting for threads, one of which may be waiting for a silent database."""
    if not task["success"]:
        sys.stderr.write(task["result"])
    os._exit(0 if task["success"] else 1)


def _die_with_sentinel(**_: object) -> None:
    process_tree.die_with_parent(signal.SIGKILL)


def guard(node: Node, board: SharedState) -> None:
    """The sentinel process. It exits with 0 only if the dispatcher finished its work."""
    os.setsid()  # So it survives a kill of the node's process group, and can clear up.
    process_tree.adopt_orphans()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    os.environ.pop("TZ", None)  # Django's, where jobs expect the machine's.
    os.environ.update({"TZ": settings.INHERITED_TZ} if settings.INHERITED_TZ else {})
    post_spawn.connect(_die_with_sentinel)
    finished = False
    try:
        sentinel = NodeSentinel(node, board)
        sentinel.start()
        finished = sentinel.dispatcher.exitcode == 0
    finally:
        process_tree.kill_descendants()
    os._exit(0 if finished else 1)
