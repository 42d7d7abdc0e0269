from jobs.models.access import AuditEntry, Grant, Role, Token
from jobs.models.alert import Alert, AlertRule, Channel, Message
from jobs.models.app import App
from jobs.models.calendar import Calendar
from jobs.models.connection import Connection
from jobs.models.delivery import Delivery
from jobs.models.hold import Hold
from jobs.models.job import Job, Pause, Trigger
from jobs.models.pool import Pool
from jobs.models.retention import Retention
from jobs.models.run import Cause, Run, StartMark, State
from jobs.models.secret import Secret
from jobs.models.task import Task
from jobs.models.version import JobVersion
from jobs.models.workflow import Watermark, Workflow

__all__ = [
    "Alert",
    "AlertRule",
    "App",
    "AuditEntry",
    "Calendar",
    "Cause",
    "Channel",
    "Connection",
    "Delivery",
    "Grant",
    "Hold",
    "Job",
    "JobVersion",
    "Message",
    "Pause",
    "Pool",
    "Retention",
    "Role",
    "Run",
    "Secret",
    "StartMark",
    "State",
    "Task",
    "Token",
    "Trigger",
    "Watermark",
    "Workflow",
]
