"""All that the dispatcher knows of the database. Only plain data crosses this interface.

Any call may raise `Unavailable`, and may have taken effect all the same: the reply can be lost.
Instants are seconds since the epoch, on the database's clock.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from jobs.engine.finishing import Result


class Unavailable(ConnectionError):
    """The store did not answer, or could not do it just now."""


class Queue(NamedTuple):
    """The runs that one claim chooses among."""

    lane: str
    pool: str


class Demand(NamedTuple):
    limit: int
    out_of_turn: bool = False  # Take runs whichever node they prefer.
    reach: float = 0  # Also take those that are due by this instant.


class Claimed(NamedTuple):
    id: int
    slot: str
    attempt: int
    scheduled_for: float
    timezone: str
    due_at: float
    params: str | None  # JSON, as is `work`.
    work: str


class Claim(NamedTuple):
    runs: Sequence[Claimed]
    # Each that the runs may name, still encrypted; None if there is no such secret.
    secrets: Mapping[str, str | None]


class Agenda(NamedTuple):
    clock_offset: float  # The database's clock less the monotonic one here.
    is_alive: bool  # This node has not been declared dead.
    next_due: dict[Queue, float]
    bursts: dict[Queue, float]  # Those of `next_due` at which a burst is due.
    last_due: dict[Queue, float]  # Of the runs that are due and still waiting.
    owned: dict[int, str]  # This node's running runs, each with why it must stop, if it must.


class PartialOutput(NamedTuple):
    id: int
    command: str
    output: str


class Store(Protocol):
    """`record` and `progress` may be called during one of the others, which take turns."""

    async def agenda(self) -> Agenda:
        """When runs are due, and which this node owns."""

    async def claim(self, queue: Queue, demand: Demand) -> Claim:
        """Make this node the owner of waiting runs."""

    async def release(self, run_ids: Collection[int]) -> None:
        """Put claimed runs that never began back among the waiting."""

    async def take_back(self, run_ids: Collection[int]) -> set[int]:
        """Own again what was declared lost while this node was silent; those that it could."""

    async def record(self, results: Sequence[Result]) -> None:
        """End runs. A result that is given twice counts once."""

    async def progress(self, outputs: Sequence[PartialOutput]) -> None:
        """Show what running runs have printed so far."""
