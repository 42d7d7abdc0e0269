from jobs.models.access import AuditEntry, Grant, Role, Token
from jobs.models.job import Calendar, Job, Pause, Pool, Trigger
from jobs.models.run import Cause, Run, State
from jobs.models.secret import Secret
from jobs.models.task import Task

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
    "Secret",
    "State",
    "Task",
    "Token",
    "Trigger",
]
