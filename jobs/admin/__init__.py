"""The admin. It changes things only through the operations, as the dashboard does."""

from jobs.admin import (
    access,
    alerts,
    apps,
    calendars,
    connections,
    held,
    history,
    jobs,
    pauses,
    pools,
    tasks,
    versions,
    workflows,
)

__all__ = [
    "access",
    "alerts",
    "apps",
    "calendars",
    "connections",
    "held",
    "history",
    "jobs",
    "pauses",
    "pools",
    "tasks",
    "versions",
    "workflows",
]
