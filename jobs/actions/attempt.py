"""What every action is given, and how it says that it failed."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from pydantic import JsonValue

from jobs.tracing import tracer

if TYPE_CHECKING:  # Its masking reads placeholders, which are filled from an attempt.
    from jobs.actions.output import Output
    from jobs.specs.connection import ConnectionSpec

HURRIED_KILL_AFTER = 0.5


class Failure(Exception):
    """The work did not succeed.

    The message is the run's reason. Pages group failures by it, so like ones should read the same.
    """


class Unreachable(Failure):
    """The call was never sent: there was no address, connection or trusted certificate."""


class WorkerDied(Exception):
    """The process doing the work died, so its outcome is unknown."""


class NoWorkerFree(Exception):
    """The run has not started, and is better given back for any node to take."""


class Workers(Protocol):
    async def call(self, request: dict[str, Any], attempt: "Attempt") -> str | None:
        """Call a function in a worker, keep its outputs, and give the reason if it failed."""


class AppTask(NamedTuple):
    """What a task that calls an app adds for the node."""

    key: str
    only_declared: bool  # Whoever made it may run only functions that are declared as tasks.
    arguments: str | None  # If they are literal: [args, kwargs] as text, which jsonb can't alter.


@dataclass(slots=True)
class Attempt:
    """A run as its action sees it, and fills in with what its result says."""

    id: int
    key: str
    attempt: int
    job: str
    scheduled_for: str
    params: dict[str, JsonValue]
    secrets: dict[str, str]
    workers: Workers
    output: "Output"
    inputs: dict[str, Any] = field(default_factory=dict)  # For `look_up` in placeholders.py.
    step: str | None = None  # Empty for an item of a job with no steps.
    needs_outputs: bool = False  # Something refers to them.
    command: str = ""
    prepared: Any = None  # By its action, for itself.
    outputs: dict[str, JsonValue] | None = None
    code: int | None = None
    connection: "ConnectionSpec | None" = None
    kill_after: float = HURRIED_KILL_AFTER  # Seconds from SIGTERM to SIGKILL.
    retry_after: int = 0  # Seconds for which the other side asked to be left alone.
    process: int | None = None  # The first of its processes, which leads a session.
    task: AppTask | None = None
    continues: str | None = None  # The traceparent of the request or workflow that made it.
    # Answers what its worker asks before it has ended.
    answer: Callable[[dict[str, Any]], Awaitable[dict[str, Any]]] | None = None

    @property
    def date(self) -> str:
        return self.scheduled_for.partition("T")[0]

    @property
    def traceparent(self) -> str:
        """Of its own span. Only for when `tracer.is_on`."""
        return tracer.span_of(self.key, self.attempt, self.continues)
