"""A node's first process. It forks, watches and replaces the others, and alone acts on signals.

supervisor: one thread, no database
├── control: heartbeat, listener, duties
├── housekeeping: alerts, tallies, pruning
├── consumer: takes messages from RabbitMQ, if there is a broker
└── sentinel (django-q2), in a session of its own
    ├── dispatcher: claims, runs calls and child processes, records
    └── workers: one Python function each

Stopping. The first signal moves the node to FINISHING: the dispatcher claims nothing more, the lead
is given up, and the consumer and housekeeping end. The heartbeat goes on, so runs may take as long
as they need. A second signal, or the end of the grace, moves it to ABORTING, which stops the runs.
The dispatcher exits once every result is in the database or on disk, and the sentinel follows it.
Only then, in LEAVING, does control end the heartbeat and record the stop.
"""

import gc
import logging
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import partial

from django.conf import settings

from cluster.models import Node, NodeRole
from cluster.monitoring.logs import TextFormatter
from cluster.node import control, housekeeping, process_tree
from cluster.node.children import TICK_SECONDS, Child, Supervisor, Watchdog, fork
from cluster.node.health import Loop
from cluster.node.shared_state import Part, Phase, SharedState
from cluster.runner.python_workers import sentinel
from jobs.specs.job import JobSpec, Work

log = logging.getLogger(__name__)

UNRESPONSIVE_SECONDS = 10
# A loop's one try can be several statements, each of which may run into its time limit.
HUNG_SECONDS = 60
FAILING_SECONDS = 300
LONGEST_DELAY_SECONDS = 1


class NodeSupervisor:
    def __init__(self, node: Node, grace: timedelta | None) -> None:
        self.node, self.grace = node, grace
        self.shared = SharedState.create()
        self._pid = os.getpid()
        self._stopping_since = 0.0
        self._control = self._child(Part.CONTROL, control.main, control.LOOPS)
        self._control.is_wanted = lambda: self.shared.phase < Phase.LEAVING
        self._others = [self._child(Part.HOUSEKEEPING, housekeeping.main, housekeeping.LOOPS)]
        self._consumer = self._child(Part.CONSUMER, _consume, [Loop.CONSUME])
        if settings.AMQP.url:
            self._others.append(self._consumer)
        if node.role != NodeRole.SCHEDULER:
            self._others.append(self._child(Part.SENTINEL, sentinel.main, sentinel.LOOPS))

    def run(self) -> None:
        TextFormatter.node = self.node.name
        process_tree.adopt_orphans()
        supervisor = Supervisor([self._control, *self._others], echo=0)
        for spec in (Work, JobSpec):
            spec.model_rebuild()  # Once for every child, and not while a run is due.
        gc.freeze()  # Or each child's collector would write to, and so copy, every shared page.
        while True:
            self._follow(supervisor.stop_requests)
            supervisor.tend()
            if self.shared.is_stopping and not any(child.process for child in self._others):
                self.shared.advance_to(Phase.LEAVING)
                if not self._control.process:
                    return
            # The others start as soon as control has joined the cluster.
            supervisor.wait(TICK_SECONDS if self.shared.node_id else 0.01)

    def _follow(self, stop_requests: int) -> None:
        if not stop_requests:
            return
        self._stopping_since = self._stopping_since or time.monotonic()
        waited = timedelta(seconds=time.monotonic() - self._stopping_since)
        must_hurry = stop_requests > 1 or (self.grace is not None and waited >= self.grace)
        self.shared.advance_to(Phase.ABORTING if must_hurry else Phase.FINISHING)
        self._consumer.send(signal.SIGKILL)  # It may be killed at any point and lose nothing.

    def _child(
        self, part: Part, main: Callable[[Node, SharedState], None], loops: Sequence[Loop]
    ) -> Child:
        def in_child() -> None:
            process_tree.rename(part)
            # The sentinel must outlive this process, to kill the jobs. It is only woken.
            on_death = signal.SIGCHLD if part == Part.SENTINEL else signal.SIGKILL
            process_tree.die_with_parent(on_death, self._pid)
            self.node.pk = self.shared.node_id or None
            main(self.node, self.shared)

        return Child(
            part,
            lambda: fork(in_child),
            is_wanted=lambda: bool(self.shared.node_id) and not self.shared.is_stopping,
            on_failure=self._report,
            watchdogs=list(self._watchdogs(part, loops)),
            first_delay=0.05,
            longest_delay=LONGEST_DELAY_SECONDS,
        )

    def _watchdogs(self, part: Part, loops: Sequence[Loop]) -> Iterator[Watchdog]:
        shared = self.shared
        # The consumer's only thread waits for the broker and the database in turn.
        seconds = HUNG_SECONDS if part == Part.CONSUMER else UNRESPONSIVE_SECONDS
        for pulsing in (part, Part.DISPATCHER) if part == Part.SENTINEL else (part,):
            yield Watchdog(partial(shared.pulses_of, pulsing), seconds, "made no progress")
        for loop in loops:
            verdict = f"made no progress in trying to {loop}"
            yield Watchdog(partial(self._trying_since, loop), HUNG_SECONDS, verdict)
            # A new sentinel would cost every running job, and its loops try again by themselves.
            if part != Part.SENTINEL:
                verdict = f"kept failing to {loop}"
                yield Watchdog(partial(self._failing_since, loop), FAILING_SECONDS, verdict)

    def _trying_since(self, loop: Loop) -> float | None:
        return self.shared.loops[loop].trying_since or None

    def _failing_since(self, loop: Loop) -> float | None:
        """In an outage every loop fails, and a new process would do no better."""
        return (self.shared.lease_left > 0 and self.shared.loops[loop].failing_since) or None

    def _report(self, child: Child, cause: str) -> None:
        log.warning("its %s process %s. Starting it again", child.name, cause)
        self.shared.restarts.send(f"restarted its {child.name} process, which {cause}")


def _consume(node: Node, shared: SharedState) -> None:
    from cluster.consumer.process import Consumer  # Only a node with a broker loads its client.

    Consumer(node, shared).run()
