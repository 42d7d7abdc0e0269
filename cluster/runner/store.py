"""All that the dispatcher knows of the database. Only plain data crosses this interface.

Any call may raise `Unavailable`, and may have taken effect all the same: the reply can be lost.
Instants are seconds since the epoch, on the database's clock.
"""

from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, Protocol

from jobs.engine.results import Result
from jobs.engine.workflows.handover import Handed, Offer


class Unavailable(ConnectionError):
    """The store did not answer, or could not do it just now."""


class ClaimQueue(NamedTuple):
    """The runs that one claim chooses among."""

    lane: str
    pool: str


class Demand(NamedTuple):
    limit: int
    out_of_turn: bool = False  # Take runs whichever node they prefer.
    also_due_by: float = 0  # The instant of a burst that is claimed ahead.
    avoids_busy_hosts: bool = False  # Those to which this node has `limit` calls or more.


class Claimed(NamedTuple):
    id: int
    slot: str
    attempt: int
    scheduled_for: float
    timezone: str
    due_at: float
    params: str | None  # JSON, as is `work`.
    work: str
    reservation: int
    spacing: float | None = None  # Of its pool's rate, which has then given it its `due_at`.
    inputs: str | None = None  # Packed.
    traceparent: str | None = None
    task: str | None = None  # An `AppTask` as JSON. With it left out, like tasks have one `work`.


SHARED_FIELDS = [name for name in Claimed._fields if name in Handed._fields]


class StoredApp(NamedTuple):
    name: str
    definition: str  # JSON, as is `sealed`.
    reloads: int
    sealed: str  # The secrets that it names, still encrypted.


class Claim(NamedTuple):
    runs: Sequence[Claimed]
    # Each that the runs may name, still encrypted; None if there is no such secret.
    secrets: Mapping[str, str | None]
    connections: Mapping[str, str] = MappingProxyType({})  # Their definitions, as JSON.
    apps: Sequence[StoredApp] = ()  # The one whose lane it is from, as it was just after.


class Owned(NamedTuple):
    stop_request: str  # Why it must stop, if it must.
    rival_at: float  # When a run that must not overlap it is due, as far as is known; or infinity.


class Agenda(NamedTuple):
    """For a pool with a rate, a run counts as due no earlier than the next start that it allows."""

    clock_offset: float  # The database's clock less the monotonic one here.
    is_alive: bool  # This node has not been declared dead.
    next_due: dict[ClaimQueue, float]
    bursts: dict[ClaimQueue, float]  # Those of `next_due` at which a burst is due.
    last_due: dict[ClaimQueue, float]  # Of the runs that are due and still waiting.
    owned: dict[int, Owned]  # This node's runs, reserved or started.
    apps: Sequence[StoredApp] = ()


class PartialOutput(NamedTuple):
    id: int
    command: str
    output: str


class Store(Protocol):
    """`start`, `note_late_start`, `record` and `write_output` come at any time, others in turn."""

    async def agenda(self) -> Agenda:
        """When runs are due, and which this node owns."""

    async def claim(self, queue: ClaimQueue, demand: Demand) -> Claim:
        """Reserve waiting runs for this node."""

    async def start(self, runs: Sequence[Claimed]) -> set[int]:
        """Durably mark as started those that this live node still has reserved; their ids."""

    async def note_late_start(self, run_id: int, began: float) -> None:
        """Count its pool's next turn from when it began, rather than from its own turn."""

    async def release(self, run_ids: Collection[int]) -> None:
        """Put runs that surely never began back among the waiting, even if they are marked."""

    async def abandon(self, run_ids: Collection[int]) -> None:
        """Put back those that are only reserved, and end the marked ones as lost."""

    async def take_back(self, run_ids: Collection[int]) -> set[int]:
        """Own again what was declared lost while this node was silent; those that it could."""

    async def record(self, results: Sequence[Result], offer: Offer | None = None) -> set[int]:
        """End runs, but for those behind a lock, which it gives. A repeat counts once.

        It may start on this node, within the offer, the runs that come next in workflows and lines.
        """

    async def write_output(self, outputs: Sequence[PartialOutput]) -> None:
        """Show what running runs have printed so far."""


class AppStore(Protocol):
    """These are called at any time, and hold up none of the `Store`'s."""

    async def report_apps(self, names: Sequence[str], faults: Mapping[str, str]) -> None:
        """Say which apps this node has. Agendas cover their lanes from then on."""

    async def take_sweep(self, app: str, again: float, otherwise: float) -> float:
        """Take the turn at its outbox and give 0, or give the seconds that are left to wait.

        The wait is `again` if this node had the last turn.
        """

    async def schedule(self, app: str, bodies: Sequence[str]) -> list[str | None]:
        """Durably schedule tasks from its outbox. Gives each one's refusal, if any."""
