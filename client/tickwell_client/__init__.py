"""Schedule tasks and run jobs on a Tickwell server."""

from tickwell_client.client import Client
from tickwell_client.errors import (
    BadSignature,
    Conflict,
    NotConfigured,
    NotFound,
    Refused,
    StillRunning,
    TaskStopped,
    TickwellError,
    Unavailable,
)
from tickwell_client.replies import Run, Task
from tickwell_client.signatures import verify_signature

__all__ = [
    "BadSignature",
    "Client",
    "Conflict",
    "NotConfigured",
    "NotFound",
    "Refused",
    "Run",
    "StillRunning",
    "Task",
    "TaskStopped",
    "TickwellError",
    "Unavailable",
    "verify_signature",
]
