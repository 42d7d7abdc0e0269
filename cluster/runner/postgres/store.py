from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from django.db import IntegrityError

from cluster.database.statements import STATEMENT_SECONDS, brief_transaction
from cluster.models import Node
from cluster.node.heartbeat import LONGEST_GAP
from cluster.runner.postgres import agenda, apps, claims, ownership, pacing, results
from cluster.runner.postgres.database_thread import DatabaseThread
from cluster.runner.postgres.next_step import goes_on_at_once, record_and_go_on
from cluster.runner.store import Agenda, Claim, Claimed, ClaimQueue, Demand, PartialOutput
from jobs.engine.results import Result
from jobs.engine.workflows.handover import Chain, Offer

MOST_CHAINS = 32


class PostgresStore:
    """A `Store` with two connections, so that no claim waits for a batch of results."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._claiming = DatabaseThread("claiming", 2 * LONGEST_GAP.total_seconds())
        self._recording = DatabaseThread("recording", STATEMENT_SECONDS + 1)
        self._chains: dict[int, Chain] = {}
        self._for_apps = DatabaseThread("apps", STATEMENT_SECONDS + 1)  # It connects if it is used.

    async def agenda(self) -> Agenda:
        return await self._claiming.call(agenda.read_agenda, self._node)

    async def claim(self, queue: ClaimQueue, demand: Demand) -> Claim:
        return await self._claiming.call(claims.claim_with_secrets, self._node, queue, demand)

    async def start(self, runs: Sequence[Claimed]) -> set[int]:
        """A large claim is slow, so a mark uses the recorder's connection if only that is idle."""
        thread = (
            self._recording
            if self._claiming.calls and not self._recording.calls
            else self._claiming
        )
        return await thread.call(claims.mark_started, self._node, runs)

    async def note_late_start(self, run_id: int, began: float) -> None:
        await self._claiming.call(pacing.note_late_start, run_id, began)

    async def abandon(self, run_ids: Collection[int]) -> None:
        await self._claiming.call(ownership.abandon, run_ids, self._node.pk)

    async def release(self, run_ids: Collection[int]) -> None:
        await self._claiming.call(ownership.release, run_ids, self._node.pk)

    async def take_back(self, run_ids: Collection[int]) -> set[int]:
        owners = dict.fromkeys(run_ids, self._node.pk)
        take_back = brief_transaction()(ownership.take_back)
        with suppress(IntegrityError):  # Another node has just started a rival, which now shows.
            return await self._claiming.call(take_back, owners)
        return await self._claiming.call(take_back, owners)

    async def record(self, batch: Sequence[Result], offer: Offer | None = None) -> set[int]:
        return await self._recording.call(self._record, batch, offer)

    def _record(self, batch: Sequence[Result], offer: Offer | None) -> set[int]:
        chains = [chain for result in batch if (chain := self._chains.pop(result.id, None))]
        if not offer:
            return results.record(batch)
        offer.owner, offer.node = self._node.pk, self._node.name
        is_in_a_chain = chains and len(batch) == 1 and goes_on_at_once(batch[0])
        is_done = is_in_a_chain and record_and_go_on(batch[0], chains[0], offer)
        locked = set() if is_done else results.record(batch, offer)
        self._chains = dict([*self._chains.items(), *offer.chains.items()][-MOST_CHAINS:])
        return locked

    async def write_output(self, outputs: Sequence[PartialOutput]) -> None:
        await self._recording.call(results.write_output, outputs, self._node.pk)

    async def report_apps(self, names: Sequence[str], faults: Mapping[str, str]) -> None:
        await self._for_apps.call(apps.report, self._node, names, faults)

    async def take_sweep(self, app: str, again: float, otherwise: float) -> float:
        return await self._for_apps.call(apps.take_sweep, self._node, app, again, otherwise)

    async def schedule(self, app: str, bodies: Sequence[str]) -> list[str | None]:
        return await self._for_apps.call(apps.schedule, app, bodies)
