"""What every action must do."""

from abc import abstractmethod
from collections.abc import Iterator
from datetime import timedelta
from enum import StrEnum
from functools import cache, cached_property
from typing import ClassVar

from jobs.actions.attempt import Attempt
from jobs.actions.placeholders import OPENING, names_in
from jobs.exceptions import Place
from jobs.specs.strict import Strict

# When slow calls fill a node, this share more is let in for hosts that have few calls under way.
SPARE_SHARE = 0.25


class Lane(StrEnum):
    """What a run occupies on its node. Each lane has its own capacity, so none delays another."""

    CALL = "call"
    PROCESS = "process"
    WORKER = "worker"
    WORKFLOW = "workflow"  # Only for the moment of opening it. Then it belongs to no node.

    @property
    def is_bulk(self) -> bool:
        """Thousands of its runs can start within a moment, so a node handles them in batches."""
        return self is Lane.CALL

    @property
    def queues_runs(self) -> bool:
        """A claimed run can wait its turn for capacity, and be given back if none comes free."""
        return self is Lane.WORKER


APP_LANES = "app:"  # Each app has a lane of its own, of the kind `WORKER`.


def app_lane(app: str) -> str:
    return APP_LANES + app


def app_of(lane: str) -> str:
    """Empty for the lane of no app."""
    return lane.removeprefix(APP_LANES) if lane.startswith(APP_LANES) else ""


@cache
def kind_of(lane: str) -> Lane:
    return Lane.WORKER if app_of(lane) else Lane(lane)


class Action(Strict):
    runs_code: ClassVar[bool] = False
    default_timeout: ClassVar[timedelta | None] = None

    @property
    @abstractmethod
    def lane(self) -> str: ...

    @property
    def connection_name(self) -> str | None:
        return None

    @property
    def app_name(self) -> str | None:
        return None

    @abstractmethod
    def summary(self) -> str:
        """One line for lists."""

    @abstractmethod
    def templates(self) -> Iterator[tuple[Place, str]]:
        """Each text in which placeholders are filled."""

    @cached_property
    def placeholders(self) -> list[tuple[Place, str]]:
        """The templates that hold any."""
        return [(place, text) for place, text in self.templates() if OPENING in text]

    @cached_property
    def secrets(self) -> frozenset[str]:
        """The names of those that it uses."""
        return frozenset(
            name for _, text in self.placeholders for name in names_in(text, "secrets")
        )

    def prepare(self, attempt: Attempt) -> None:
        """Save `perform` some time. It must have no effect, since the run may never begin."""

    @abstractmethod
    async def perform(self, attempt: Attempt) -> None:
        """Do the work or raise `Failure`. When cancelled, leave none of it running."""
