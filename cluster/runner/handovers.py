"""The node's side of `jobs/engine/workflows/handover.py`: offering room, and using what it gets.

These runs become the node's on the recorder's connection, so an agenda can list one before the
recorder has heard of it. `in_doubt` keeps `reconcile.py` from taking such a run for abandoned.
"""

import time
from collections.abc import Callable, Sequence, Set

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

    async def record(self, results: Sequence[Result]) -> set[int]:
        """As `Store.record`. What was handed over begins only after a reply within the lease."""
        if len(results) > MOST_RESULTS or not self._shared.may_claim:
            return await self._store.record(results)
        offer = self._offer = Offer(dict.fromkeys(self._free_lanes(), 1))
        lease_ends, may_begin = self._shared.lease_ends, False
        try:
            locked = await self._store.record(results, offer)
            may_begin = time.monotonic() < lease_ends and self._shared.phase < Phase.ABORTING
            return locked
        finally:
            self._offer = None
            if offer.taken:
                self._lately.update(run.id for run in offer.taken)
                (self._begin if may_begin else self._drop)(offer.taken)

    def note_agenda_is_asked_for(self) -> None:
        self._lately.clear()

    @property
    def in_doubt(self) -> Set[int]:
        """The runs that have been handed over since then, or are about to be."""
        return self._lately.union(run.id for run in (self._offer.taken if self._offer else ()))
