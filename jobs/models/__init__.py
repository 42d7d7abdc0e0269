from jobs.models.access import AuditEntry, Grant, Role, Token
from jobs.models.job import Calendar, Job, Pause, Pool, Trigger
from jobs.models.run import Cause, Run, State

__all__ = [
    "AuditEntry",
    "Calendar",
    "Cause",
    "Grant",
    "Job",
    "Pause",
    "Pool",
    "Role",
    "Run",
    "State",
    "Token",
    "Trigger",
]
