"""When the runs that a node holds are not those that the database says it owns.

Each agenda lists the runs that the node owns, and one comparison with those in memory covers
every way in which the two can part:

    Owned, not held   A claim's reply was lost, or the node dropped the run before it began: it is
                      released. If the dispatcher before this one held it, or the database has
                      forgotten its result, it may have begun, so it is `lost` instead.
    Held, not owned   The node was silent for so long that another declared it dead, and its runs
                      `lost`. It takes back each that no other attempt has replaced, and stops the
                      rest.
    Both              Nothing, unless someone has asked for the run to stop.
"""

from cluster.runner.recorder import Recorder
from cluster.runner.store import Agenda, Store
from cluster.runner.workload import Workload
from jobs.models import State


class Reconciler:
    def __init__(self, store: Store, workload: Workload, recorder: Recorder) -> None:
        self._store, self._workload, self._recorder = store, workload, recorder
        self._is_first_agenda = True

    def held(self) -> set[int]:
        """Ask before reading the agenda, which may still list a run that is recorded meanwhile."""
        self._workload.has_dropped = False
        return {*self._workload.running, *self._recorder.unwritten}

    async def settle(self, agenda: Agenda, held: set[int]) -> None:
        if unbegun := self._settle_owned(agenda, held):
            await self._store.release(unbegun)
        running = self._workload.running
        if agenda.is_alive and (reaped := running.keys() - agenda.owned.keys()):
            taken = await self._store.take_back(reaped)
            for run_id in (reaped - taken) & running.keys():
                reason = "it was settled elsewhere, so this copy is stopped"
                running[run_id].stop(State.LOST, reason)

    def _settle_owned(self, agenda: Agenda, held: set[int]) -> set[int]:
        """Gives those that never began here."""
        unheld = set()
        for run_id, stop_request in agenda.owned.items():
            if stop_request and (execution := self._workload.running.get(run_id)):
                execution.stop(State.CANCELLED, stop_request)
            elif run_id in held:
                continue
            elif stop_request:
                self._workload.end(run_id, State.CANCELLED, stop_request)
            elif self._is_first_agenda:
                self._workload.end(run_id, State.LOST, "its worker died")
            else:
                unheld.add(run_id)
        self._is_first_agenda = False
        # An asynchronous standby that takes over may have a run's claim and not its result.
        forgotten = unheld.intersection(self._workload.performed) if unheld else unheld
        for run_id in forgotten:
            self._workload.end(run_id, State.LOST, "the database lost its result in a takeover")
        return unheld - forgotten
