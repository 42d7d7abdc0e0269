"""Everything that the client raises."""

from collections.abc import Mapping


class TickwellError(Exception):
    """The base of the others."""


class NotConfigured(TickwellError):
    """The server's address or the token is missing or malformed."""


class Unavailable(TickwellError):
    """No answer came from Tickwell, after every retry. The request may have taken effect."""


class Refused(TickwellError):
    """Tickwell answered and changed nothing. `errors` has its words for each invalid field."""

    def __init__(self, detail: str, status: int, errors: Mapping[str, str]) -> None:
        super().__init__(detail, status, errors)  # All of them, so that it can be pickled.
        self.detail, self.status, self.errors = detail, status, errors

    def __str__(self) -> str:
        return self.detail


class NotFound(Refused):
    """There is no such task, job or run."""


class Conflict(Refused):
    """It is too late: the task has started, or the run has ended."""


class StillRunning(TickwellError, TimeoutError):
    """The wait is over, and the run goes on."""


class TaskStopped(TickwellError):
    """In a Django task's `errors`: it raised nothing, but timed out, was cancelled or was lost."""


class BadSignature(TickwellError):
    """The call is not from Tickwell, was changed on its way, or is too old."""
