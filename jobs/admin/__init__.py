"""The admin. It changes things only through the operations, as the dashboard does."""

from jobs.admin import alerts, history, jobs, shared, tasks

__all__ = ["alerts", "history", "jobs", "shared", "tasks"]
