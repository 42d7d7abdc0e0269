"""The process for the leader's slow duties, which no heartbeat, plan or run must wait for."""

import time

from django.db import connection

from cluster.attention.acknowledging import forget_ended
from cluster.database.deadlines import limit_waits
from cluster.database.statements import STATEMENT_SECONDS
from cluster.duties import notifier, planner, pruner
from cluster.duties.duty import Duty, LongDuty, every
from cluster.duties.standbys import note_standbys
from cluster.models import Node
from cluster.monitoring import tallies
from cluster.node.health import Loop
from cluster.node.shared_state import Part, SharedState
from cluster.node.threads import run_threads
from jobs.tracing import tracer

LOOPS = (
    *(Loop.WATCH, Loop.NOTIFY, Loop.FORGET, Loop.NOTE_STANDBYS, Loop.RECORD_PAUSES),
    *(Loop.TALLY, Loop.PRUNE, Loop.PRUNE_MARKS, Loop.TIDY),
)
TALLY_SECONDS = FORGET_SECONDS = STANDBY_SECONDS = 10
FOLLOWER_SECONDS = 0.5  # How often a node that does not lead checks whether it does now.


def _record_pauses() -> float:
    """A large pause is recorded a batch at a time, with rests for the other duties."""
    return 0.2 if planner.record_pauses() else 1


def main(node: Node, shared: SharedState) -> None:
    """Returns when the node stops, once the alerts that are being sent have been recorded."""
    sweeper, senders = pruner.Sweeper(), notifier.Senders(node, shared)
    duties = [
        Duty(shared.health(Loop.WATCH), notifier.watch_and_rest),
        Duty(shared.health(Loop.NOTIFY), senders.dispatch),
        Duty(shared.health(Loop.FORGET), every(FORGET_SECONDS, forget_ended)),
        Duty(shared.health(Loop.NOTE_STANDBYS), every(STANDBY_SECONDS, note_standbys)),
        Duty(shared.health(Loop.RECORD_PAUSES), _record_pauses),
        Duty(shared.health(Loop.TALLY), lambda: 0 if tallies.tally() else TALLY_SECONDS),
        LongDuty(shared.health(Loop.PRUNE), sweeper.sweep, sweeper.rest),
        LongDuty(shared.health(Loop.PRUNE_MARKS), pruner.prune_marks, lambda: pruner.SWEEP_SECONDS),
        LongDuty(shared.health(Loop.TIDY), pruner.tidy, lambda: pruner.TIDY_SECONDS),
    ]

    def take_turns() -> None:
        limit_waits(STATEMENT_SECONDS + 1)
        while True:
            for duty in duties if not shared.is_stopping else ():
                duty.run_if_due(shared.leads)
            if not shared.leads:
                connection.close()
            pause = min(duty.due_at for duty in duties) - time.monotonic()
            time.sleep(
                max(0, pause) if shared.leads and not shared.is_stopping else FOLLOWER_SECONDS
            )

    def is_done() -> bool:
        return shared.is_stopping and not senders.are_busy

    if not tracer.is_on:
        run_threads(Part.HOUSEKEEPING, node, shared, [take_turns], until=is_done)
        return
    from cluster.monitoring.traces.sender import Sender

    traces = Sender(lambda: shared.leads and not shared.is_stopping)
    run_threads(Part.HOUSEKEEPING, node, shared, [take_turns, traces.run], until=is_done)
    traces.stop()
