"""When the runs that a node holds are not those that the database says it owns.

Each agenda lists the runs that the node owns, and one comparison with those in memory covers
every way in which the two can part:

    Owned, not held   If the node dropped it before it began, it is released. If it ran here, the
                      database has forgotten its result, and it is `lost`. Otherwise a claim's reply
                      was lost or the dispatcher before this one held it, and its mark decides: it
                      waits again if it has none, and is `lost` if it has.
    Begun, not owned  The node was silent for so long that another declared it dead, and its runs
                      `lost`. It takes back each that no other run has replaced, and stops the rest.
    Both              It is stopped if someone has asked for that. If it was suspended while the
                      node was cut off, it goes on.
"""

import time

from cluster.node.shared_state import SharedState
from cluster.runner.isolation import ISOLATION_MARGIN
from cluster.runner.recorder import Recorder
from cluster.runner.store import Agenda, Store
from cluster.runner.workload import Workload
from jobs.models import State


class Reconciler:
    def __init__(
        self, store: Store, shared: SharedState, workload: Workload, recorder: Recorder
    ) -> None:
        self._store, self._shared = store, shared
        self._workload, self._recorder = workload, recorder
        self._held: set[int] = set()
        self._dropped: set[int] = set()
        self._lease_ends = 0.0

    def prepare(self) -> None:
        """Call it before reading the agenda, which says nothing of what happens meanwhile."""
        self._held = {*self._workload.held, *self._recorder.unwritten}
        self._dropped = set(self._workload.dropped)
        self._workload.handovers.note_agenda_is_asked_for()
        self._lease_ends = self._shared.lease_ends

    async def settle(self, agenda: Agenda) -> None:
        workload = self._workload
        workload.dropped -= self._dropped - agenda.owned.keys()
        unheld = self._check_owned(agenda)
        # An asynchronous standby that takes over may have a run's claim and not its result.
        forgotten = (unheld - self._dropped).intersection(workload.performed) if unheld else set()
        for run_id in forgotten:
            workload.end(run_id, State.LOST, "the database lost its result in a takeover")
        if dropped := unheld & self._dropped:
            await self._store.release(dropped)
        if unknown := unheld - dropped - forgotten:
            await self._store.abandon(unknown)
        if agenda.is_alive:
            await self._take_back(agenda)

    def _check_owned(self, agenda: Agenda) -> set[int]:
        """Gives the runs that are owned and not held, unless they are to be cancelled."""
        unheld, may_resume = set(), self._lease_ends - time.monotonic() > ISOLATION_MARGIN
        in_doubt = self._workload.handovers.in_doubt
        for run_id, (stop_request, rival_at) in agenda.owned.items():
            if execution := self._workload.held.get(run_id):
                execution.rival_at = rival_at
                if execution.is_suspended and may_resume:
                    execution.resume()
                if stop_request:
                    execution.stop(State.CANCELLED, stop_request)
            elif run_id in self._held or run_id in in_doubt:
                continue
            elif stop_request:
                self._workload.end(run_id, State.CANCELLED, stop_request)
            else:
                unheld.add(run_id)
        return unheld

    async def _take_back(self, agenda: Agenda) -> None:
        held = self._workload.held
        unowned = held.keys() - agenda.owned.keys() - self._workload.handovers.in_doubt
        if reaped := {n for n in unowned if held[n].started_at}:
            taken = await self._store.take_back(reaped)
            for run_id in (reaped - taken) & held.keys():
                held[run_id].abort("it was settled elsewhere, so this copy is stopped")
