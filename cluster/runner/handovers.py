"""The node's side of `jobs/engine/workflows/handover.py`: offering room, and using what it gets.

These runs become the node's on the recorder's connection, so an agenda can list one before the
recorder has heard of it. `in_doubt` keeps `reconcile.py` from taking such a run for abandoned.

A commit with no reply may still show much later, as when it waits for a standby. So its runs stay
in doubt until its results have been written again, which has to wait for that commit's locks. Only
then are they dropped, to be given back if they are this node's.
"""

import time
from collections.abc import Callable, Sequence, Set
from itertools import chain

from cluster.node.shared_state import Phase, SharedState
from cluster.runner.store import Store
from jobs.engine.results import Result
from jobs.engine.workflows.handover import Handed, Offer

MOST_RESULTS = 4  # A larger batch is a burst, whose children all nodes should share.


class Handovers:
    def __init__(
        self,
        store: Store,
        shared: SharedState,
        free_lanes: Callable[[], list[str]],
        begin: Callable[[Sequence[Handed]], None],
        drop: Callable[[Sequence[Handed]], None],
    ) -> None:
        self._store, self._shared = store, shared
        self._free_lanes, self._begin, self._drop = free_lanes, begin, drop
        self._offer: Offer | None = None  # That of the write under way.
        self._lately: set[int] = set()
        self._unanswered: dict[int, list[Handed]] = {}  # By the id of each result of the commit.

    async def record(self, results: Sequence[Result]) -> set[int]:
        """As `Store.record`. What was handed over begins only after a reply within the lease."""
        may_take = len(results) <= MOST_RESULTS and self._shared.may_claim
        offer = self._offer = Offer(dict.fromkeys(self._free_lanes(), 1)) if may_take else None
        taken, lease_ends = offer.taken if offer else [], self._shared.lease_ends
        try:
            locked = await self._store.record(results, offer)
        except Exception:
            for result in results if taken else ():
                self._unanswered.setdefault(result.id, []).extend(taken)
            raise
        finally:
            self._offer = None
        if taken:
            may_begin = time.monotonic() < lease_ends and self._shared.phase < Phase.ABORTING
            self._pass_on(taken, self._begin if may_begin else self._drop)
        for result_id in self._unanswered.keys() & ({result.id for result in results} - locked):
            self._pass_on(self._unanswered.pop(result_id), self._drop)
        return locked

    def _pass_on(self, runs: Sequence[Handed], to: Callable[[Sequence[Handed]], None]) -> None:
        self._lately.update(run.id for run in runs)
        to(runs)

    def note_agenda_is_asked_for(self) -> None:
        self._lately.clear()

    @property
    def in_doubt(self) -> Set[int]:
        """The runs that have been handed over since then, may have been, or are about to be."""
        unsure = chain(self._offer.taken if self._offer else (), *self._unanswered.values())
        return self._lately.union(run.id for run in unsure)
