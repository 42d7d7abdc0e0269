"""Keeps a consumer running under a node. It shares no thread and no lock with the heartbeat."""

import multiprocessing
import multiprocessing.connection
import os
import signal
import time
from multiprocessing.process import BaseProcess

from django.conf import settings
from django.db import connection

from cluster.models import Node
from cluster.node import process_tree
from cluster.node.shared_state import Phase, SharedState
from cluster.runner.python_workers.sentinel import STOP_SIGNALS

RESTART_SECONDS = 2


class Keeper:
    """For the parent's main thread. The consumer may be killed at any point and lose nothing."""

    def __init__(self, node: Node, board: SharedState) -> None:
        self.node, self.board = node, board
        self.child: BaseProcess | None = None
        self.next_start = 0.0

    def tend(self) -> None:
        # Not `is_alive`, which is true for ever of a child that `kill_descendants` has reaped.
        if self.child and not multiprocessing.connection.wait([self.child.sentinel], 0):
            return
        if settings.AMQP.url and self._is_wanted() and time.monotonic() >= self.next_start:
            self.next_start = time.monotonic() + RESTART_SECONDS
            connection.close()
            fork = multiprocessing.get_context("fork")
            self.child = fork.Process(target=self._consume, args=(os.getpid(),))
            signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # For good, in the child.
            self.child.start()
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def end(self) -> None:
        if self.child and not multiprocessing.connection.wait([self.child.sentinel], 0):
            self.child.kill()
            self.child.join()

    def _is_wanted(self) -> bool:
        return self.board.phase == Phase.WORKING

    def _consume(self, parent: int) -> None:
        process_tree.die_with_parent(signal.SIGKILL, parent)
        from cluster.consumer.process import Consumer

        Consumer(self.node, lambda: self._is_wanted() and os.getppid() == parent).run()
