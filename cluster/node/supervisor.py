"""A node's parent process. It alone acts on signals, and it runs no job.

parent: heartbeat, duties, listener, notifier, pruner
├── consumer: takes messages from RabbitMQ, if there is a broker
└── sentinel (django-q2), in a session of its own
    ├── dispatcher: claims, runs calls and child processes, records
    └── workers: one Python function each
"""

import gc
import logging
import multiprocessing
import signal
import time
from datetime import timedelta
from multiprocessing.process import BaseProcess

from django.db import connection
from django.db.models.functions import Now

from cluster.consumer.keeper import Keeper
from cluster.database.deadlines import limit_waits
from cluster.database.statements import RETRY_SECONDS, LoggedFailures, brief_transaction
from cluster.duties import election
from cluster.duties.loop import Duties
from cluster.duties.notifier import Notifier
from cluster.duties.pruner import Pruner
from cluster.forking import retire_shared_locks
from cluster.models import Event, Node, NodeRole
from cluster.monitoring import logs
from cluster.node import process_tree
from cluster.node.heartbeat import GAP, LEASE, Heartbeat
from cluster.node.listener import Listener
from cluster.node.shared_state import Phase, SharedState
from cluster.runner.python_workers.sentinel import STOP_SIGNALS, guard
from jobs.engine.sql import News, database_now

log = logging.getLogger(__name__)

TICK_SECONDS = 0.5
# Counted in this process's own ticks, so that a node frozen as a whole does not blame its runner.
STALLED_TICKS = 20


class NodeProcess:
    def __init__(self, node: Node, grace: timedelta | None) -> None:
        self.node, self.grace = node, grace
        self.board = SharedState()
        self.duties = Duties(node, self.board)
        self.consumer = Keeper(node, self.board)
        self.told_to_stop_at = 0.0

    def run(self) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, self._on_signal)
        logs.TextFormatter.node = self.node.name
        process_tree.adopt_orphans()
        retire_shared_locks()
        limit_waits(GAP.total_seconds())
        if not self._join():
            return
        runner = self._start_runner() if self.node.role != NodeRole.SCHEDULER else None
        self.consumer.tend()
        heartbeat = Heartbeat(self.node, self.board)
        reactions = {News.RUNS: self.board.ring, News.TRIGGERS: self.duties.woken.set}
        helpers = (Listener(self.board, reactions), Notifier(self.duties), Pruner(self.duties))
        for thread in (heartbeat, self.duties, *helpers):
            thread.start()
        while runner:
            runner = self._outlast(runner)
        while self.board.phase == Phase.WORKING:
            time.sleep(TICK_SECONDS)
            self.consumer.tend()
        self.consumer.end()
        self.duties.ended.set()
        heartbeat.ended.set()
        heartbeat.join()
        with LoggedFailures("record the stop"):
            self._leave()

    def _on_signal(self, *_: object) -> None:
        self.told_to_stop_at = self.told_to_stop_at or time.monotonic()
        self.board.enter(Phase.FINISHING if self.board.phase == Phase.WORKING else Phase.ABORTING)

    def _join(self) -> bool:
        attempts = LoggedFailures("join the cluster")
        while self.board.phase == Phase.WORKING:
            with attempts:
                with brief_transaction():
                    self.node.pk, self.node.expires_at = None, database_now() + LEASE
                    self.node.save()
                    Event.record(Event.Kind.JOINED, self.node.name, f"joined from {self.node.host}")
                return True
            time.sleep(RETRY_SECONDS)
        return False

    def _leave(self) -> None:
        election.resign(self.node.pk, self.node.name, "gave up the lead: it is stopping")
        with brief_transaction():
            Node.objects.filter(pk=self.node.pk).update(ended_at=Now(), stopped=True)
            Event.record(Event.Kind.STOPPED, self.node.name, "stopped")

    def _start_runner(self) -> BaseProcess:
        connection.close()
        gc.freeze()  # Or each child's collector would write to, and so copy, every shared page.
        fork = multiprocessing.get_context("fork")
        runner = fork.Process(target=guard, args=(self.node, self.board), name="sentinel")
        # Blocked until the child has handlers of its own.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        runner.start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        return runner

    def _outlast(self, runner: BaseProcess) -> BaseProcess | None:
        """Wait for the runner to end or stall; its successor, if there is work for one."""
        began = time.monotonic()
        fault = self._watch(runner)
        runner.kill()
        runner.join()
        process_tree.kill_descendants()
        runner.close()
        if not fault or self.board.phase != Phase.WORKING:
            return None
        time.sleep(max(0, began + 1 - time.monotonic()))  # No tight loop if it can't start.
        successor = self._start_runner()
        with LoggedFailures("record the restart"):
            Event.record(Event.Kind.RESTARTED, self.node.name, f"restarted its workers: {fault}")
        return successor

    def _watch(self, runner: BaseProcess) -> str | None:
        shared = self.board.shared
        last, unchanged = (0, 0), (0, 0)
        while runner.is_alive():
            runner.join(TICK_SECONDS)
            self.consumer.tend()
            pulses = (shared.sentinel_pulse, shared.dispatcher_pulse)
            unchanged = (
                (unchanged[0] + 1) * (pulses[0] == last[0]),
                (unchanged[1] + 1) * (pulses[1] == last[1]),
            )
            last = pulses
            if max(unchanged) >= STALLED_TICKS:
                return "they made no progress"
            if self.board.phase == Phase.FINISHING and self._grace_is_over():
                self.board.enter(Phase.ABORTING)
        return "a process that they need died" if runner.exitcode else None

    def _grace_is_over(self) -> bool:
        waited = timedelta(seconds=time.monotonic() - self.told_to_stop_at)
        return self.grace is not None and waited >= self.grace
