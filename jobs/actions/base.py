"""What every action is given, and what it must do."""

import json
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum
from typing import Any, ClassVar, Protocol

from pydantic import JsonValue

from jobs.actions.output import Output
from jobs.problems import Place
from jobs.strict import Strict


class Lane(StrEnum):
    """What a run occupies on its node. Each lane has its own slots, so none delays another."""

    CALL = "call"
    PROCESS = "process"
    WORKER = "worker"


class Failure(Exception):
    """The work did not succeed. The message is the run's reason, and groups like failures."""


class WorkerDied(Exception):
    """The process doing the work died, so its outcome is unknown."""


class Workers(Protocol):
    async def call(self, request: dict[str, Any], attempt: "Attempt") -> str | None:
        """Call a function in a worker of its own; the reason if it failed."""


@dataclass(slots=True)
class Attempt:
    """A run as its action sees it. The action fills in `command`, `code` and `output`."""

    id: int
    key: str
    attempt: int
    job: str
    scheduled_for: str
    params: dict[str, JsonValue]
    workers: Workers
    command: str = ""
    code: int | None = None
    output: Output = field(default_factory=Output)


def as_text(value: JsonValue) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class Action(Strict):
    runs_code: ClassVar[bool] = False
    default_timeout: ClassVar[timedelta | None] = None

    @property
    @abstractmethod
    def lane(self) -> Lane: ...

    @abstractmethod
    def summary(self) -> str:
        """One line for lists."""

    @abstractmethod
    def templates(self) -> Iterator[tuple[Place, str]]:
        """Each text in which placeholders are filled."""

    @abstractmethod
    async def perform(self, attempt: Attempt) -> None:
        """Do the work or raise `Failure`. When cancelled, leave none of it running."""
