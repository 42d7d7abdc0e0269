"""A node's first process. It forks, watches and replaces the others, and alone acts on signals.

supervisor: one thread, no database
├── control: heartbeat, listener, duties
├── housekeeping: alerts, tallies, pruning, traces
├── consumer: takes messages from RabbitMQ, if there is a broker
└── sentinel (django-q2), in a session of its own
    ├── dispatcher: claims, runs calls and child processes, records
    ├── workers: one Python function each
    └── apps' workers: the same, in a project's own interpreter

Stopping. The first signal moves the node to FINISHING: the dispatcher claims nothing more, the lead
is given up, and the consumer and housekeeping end. The heartbeat goes on, so runs may take as long
as they need. A second signal, or the end of the grace, moves it to ABORTING, which stops the runs.
The dispatcher exits once every result is in the database or on disk, and the sentinel follows it.
A container's disk goes with it, so a node with a grace settles for the disk only when that is over.
Only then, in LEAVING, does control end the heartbeat and record the stop.
"""

import gc
import logging
import math
import os
import signal
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial

from django.conf import settings

from cluster.models import Node, NodeRole
from cluster.monitoring.logs import TextFormatter
from cluster.node import control, housekeeping, process_tree
from cluster.node.children import TICK_SECONDS, Child, Supervisor, Watchdog, fork
from cluster.node.health import Loop
from cluster.node.lock_file import LockFile
from cluster.node.shared_state import Part, Phase, SharedState
from cluster.runner.python_workers import sentinel
from jobs.specs.work import RetryPolicy, Work
from jobs.tracing import tracer

log = logging.getLogger(__name__)

LOOPS = {
    Part.CONTROL: control.LOOPS,
    Part.HOUSEKEEPING: housekeeping.LOOPS,
    Part.CONSUMER: (Loop.CONSUME,),
    Part.SENTINEL: sentinel.LOOPS,
}
UNRESPONSIVE_SECONDS, LATE_SECONDS = 10, 1.4
# A loop's one try can be several statements, each of which may run into its time limit.
HUNG_SECONDS = 60
FAILING_SECONDS = 300
LONGEST_DELAY_SECONDS = 1


class NodeSupervisor:
    def __init__(self, node: Node, grace: timedelta | None, lock: LockFile) -> None:
        self.node, self.grace, self._lock = node, grace, lock
        self.shared = SharedState.create()
        self.shared.has_grace = grace is not None
        self._pid = os.getpid()
        self._stopping_since, self._must_have_left_by = 0.0, math.inf
        self._control = self._child(Part.CONTROL, control.main)
        self._control.is_wanted = self._is_in_the_cluster
        self._consumer = self._child(Part.CONSUMER, _consume)
        self._others = [self._child(Part.HOUSEKEEPING, housekeeping.main)]
        if settings.AMQP.url:
            self._others.append(self._consumer)
        if node.role != NodeRole.SCHEDULER:
            self._others.append(self._child(Part.SENTINEL, sentinel.main))

    def run(self) -> None:
        TextFormatter.node = self.node.name
        _turn_tracing_on()
        process_tree.adopt_orphans()
        # No echo: every signal counts, however close, since `up` passes on two in a row.
        supervisor = Supervisor([self._control, *self._others], echo=0)
        for spec in (Work, RetryPolicy):
            spec.model_rebuild()  # Once for every child, and not while a run is due.
        gc.freeze()  # Or each child's collector would write to, and so copy, every shared page.
        health = self.shared.health(Loop.SUPERVISE)
        while self._is_in_the_cluster() or any(child.process for child in supervisor.children):
            # The others start as soon as control has joined the cluster.
            supervisor.wait(TICK_SECONDS if self.shared.node_id else 0.01)
            health.begin()  # Each try lasts until the next, so a frozen supervisor shows.
            self._lock.expect_next_sign_within(UNRESPONSIVE_SECONDS)
            self._follow(supervisor.stop_requests)
            supervisor.tend()
            if self.shared.is_stopping:
                self._leave_when_the_others_have_ended()

    def _is_in_the_cluster(self) -> bool:
        return not self.shared.has_left and time.monotonic() < self._must_have_left_by

    def _leave_when_the_others_have_ended(self) -> None:
        ended = [child for child in self._others if not child.process]
        for loop in (loop for child in ended for loop in LOOPS[Part(child.name)]):
            self.shared.loops[loop].note_success()  # Nothing more is expected of it.
        if ended == self._others and self.shared.phase != Phase.LEAVING:
            self.shared.advance_to(Phase.LEAVING)
            self._must_have_left_by = time.monotonic() + 2 * UNRESPONSIVE_SECONDS

    def _follow(self, stop_requests: int) -> None:
        if not stop_requests:
            return
        self._stopping_since = self._stopping_since or time.monotonic()
        waited = timedelta(seconds=time.monotonic() - self._stopping_since)
        must_hurry = stop_requests > 1 or (self.grace is not None and waited >= self.grace)
        self.shared.advance_to(Phase.ABORTING if must_hurry else Phase.FINISHING)
        self._consumer.send(signal.SIGKILL)  # It may be killed at any point and lose nothing.

    def _child(self, part: Part, main: Callable[[Node, SharedState], None]) -> Child:
        def in_child() -> None:
            process_tree.rename(part)
            # The sentinel must outlive this process, to kill the jobs. SIGCHLD only wakes it,
            # and it then sees that its parent has gone.
            on_death = signal.SIGCHLD if part == Part.SENTINEL else signal.SIGKILL
            process_tree.die_with_parent(on_death, self._pid)
            self.node.pk = self.shared.node_id or None
            main(self.node, self.shared)

        return Child(
            part,
            lambda: fork(in_child),
            is_wanted=lambda: bool(self.shared.node_id) and not self.shared.is_stopping,
            on_failure=self._report,
            watchdogs=list(self._watchdogs(part)),
            first_delay=0.05,
            longest_delay=LONGEST_DELAY_SECONDS,
        )

    def _watchdogs(self, part: Part) -> Iterator[Watchdog]:
        shared = self.shared
        # The consumer's only thread waits for the broker and the database in turn.
        seconds = HUNG_SECONDS if part == Part.CONSUMER else UNRESPONSIVE_SECONDS
        for pulsing in (part, Part.DISPATCHER) if part == Part.SENTINEL else (part,):
            yield Watchdog(partial(shared.pulses_of, pulsing), seconds, "made no progress")
        if part == Part.CONTROL:
            yield Watchdog(self._pulses_if_heartbeat_is_late, LATE_SECONDS, "made no progress")
        for loop in LOOPS[part]:
            verdict = f"made no progress in trying to {loop}"
            yield Watchdog(partial(self._trying_since, loop), HUNG_SECONDS, verdict)
            # A new sentinel would cost every running job, and its loops try again by themselves.
            if part != Part.SENTINEL:
                verdict = f"kept failing to {loop}"
                yield Watchdog(partial(self._failing_since, loop), FAILING_SECONDS, verdict)

    def _pulses_if_heartbeat_is_late(self) -> int | None:
        """So that a frozen control is replaced while the lease still holds."""
        is_late = self.shared.lease_left < settings.LEASE_SECONDS - 1.5 * settings.HEARTBEAT_SECONDS
        return self.shared.pulses_of(Part.CONTROL) if is_late and self.shared.node_id else None

    def _trying_since(self, loop: Loop) -> float | None:
        return self.shared.loops[loop].trying_since or None

    def _failing_since(self, loop: Loop) -> float | None:
        """In an outage every loop fails, and a new process would do no better."""
        return (self.shared.lease_left > 0 and self.shared.loops[loop].failing_since) or None

    def _report(self, child: Child, cause: str) -> None:
        log.warning("its %s process %s. Starting it again", child.name, cause)
        self.shared.restarts.send(f"restarted its {child.name} process, which {cause}")
        # Until its successor gets through them. Else one that never starts would seem to be well.
        first, *others = (self.shared.loops[loop] for loop in LOOPS[Part(child.name)])
        for status in (first, *(status for status in others if status.trying_since)):
            status.note_failure("its process ended", f"its {child.name} process {cause}")


def _turn_tracing_on() -> None:
    """If it is asked for. Once for every child: it starts no thread, and sends nothing yet."""
    exporter, fault = settings.TRACING
    try:
        if exporter:
            tracer.turn_on()
    except (ImportError, ValueError) as error:  # The SDK refuses some variables as it loads.
        fault = str(error)
    if fault:
        log.warning("tracing is off: %s", fault)


def _consume(node: Node, shared: SharedState) -> None:
    from cluster.consumer.process import Consumer  # Only a node with a broker loads its client.

    Consumer(node, shared).run()
