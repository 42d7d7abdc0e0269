"""The admin. It changes things only through the operations, as the dashboard does."""

from jobs.admin import history, jobs, shared

__all__ = ["history", "jobs", "shared"]
